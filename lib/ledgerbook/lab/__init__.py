"""The Python side of the JupyterLab extension."""
