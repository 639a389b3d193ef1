# Renders and checks each snapshot in results/. It needs no data, and trains nothing.
#
# Publishing is off, since a Pages site may be public even if its repository is not.
# To turn it on, choose "GitHub Actions" under Settings > Pages, and set the
# repository variable PUBLISH_RUN to the name of the run.
name: Report

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    outputs:
      publishes: ${{ steps.site.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          if ! grep --quiet '^[^#]*ledgerbook' .github/requirements.txt; then
            echo "::error::Say in .github/requirements.txt where ledgerbook comes from."
            exit 1
          fi
          python -m pip install --quiet --requirement .github/requirements.txt
      - name: Check
        run: |
          for snapshot in results/*/snapshot.json; do
            if [ ! -f "$snapshot" ]; then
              echo "::error::There is no snapshot. Run 'ledgerbook snapshot', and commit results/."
              exit 1
            fi
            run=$(basename "$(dirname "$snapshot")")
            ledgerbook render --run "$run"
            ledgerbook check --run "$run"
          done
      - name: Gather the page
        id: site
        if: >-
          vars.PUBLISH_RUN != '' && github.event_name != 'pull_request' &&
          github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
        env:
          PUBLISH_RUN: ${{ vars.PUBLISH_RUN }}
        run: |
          mkdir _site
          cp "report/_output/$PUBLISH_RUN/report.html" _site/index.html
      - uses: actions/upload-pages-artifact@v5
        if: steps.site.outcome == 'success'

  publish:
    needs: check
    if: needs.check.outputs.publishes == 'true'
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deployment
