"""Projects of random steps, and random things that a person might do to them."""

import random
import shutil
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq

from helpers import toy_project

START = "import os, subprocess\nfrom pathlib import Path\nDATA = Path('..') / 'data'\ntotal = k"
READERS = {
    "text": "int((DATA / ('plain' + '.txt')).read_text())",
    "database": "__import__('sqlite3').connect(DATA / 'rows.db').execute('select * from t')"
    ".fetchone()[0]",
    "parquet": "__import__('pyarrow.parquet').parquet.ParquetFile(DATA / f'{\"rows\"}.parquet')"
    ".read()['x'][0].as_py()",
    "child": "int(subprocess.check_output(['cat', DATA / f'{\"piped\"}.txt']))",
    "glob": "sum(int(x.read_text()) for x in (DATA / 'parts').glob('*.txt'))",
    "optional": "100 * (DATA / 'extra.txt').exists()",
    "outside": "int(open('../../beside.txt').read())",
    "variable": "int(os.environ.get('TOY_OFFSET', 0))",
    "child's variable": "int(subprocess.check_output('echo ${TOY_SCALE:-0}', shell=True))",
    "helper": "__import__('helper').value()",
    "script": "int(subprocess.check_output([__import__('sys').executable, 'script.py']))",
}
SETTINGS = {
    "module": ("import settings\nsettings.DEPTH = k", "settings.depth()"),
    "class": ("from settings import Config\nConfig.size = (k, 2)", "Config.size[0]"),
    "variable": ("os.environ['TOY_DEPTH'] = str(k)", "int(os.environ['TOY_DEPTH'])"),
    "seed": ("import random\nrandom.seed(k)", "random.randrange(1000)"),
    "global": ("width = 2 * k", "width"),
}
JOB = """{setting}
def fit(work, scale):
    (work.folder / 'n').write_text(str(scale({used} + {read})))

scales = [lambda x: x, lambda x: 3 * x]
folders = step.cached(fit, [dict(scale=x) for x in scales[:{n_jobs}]], parallel={parallel})
total += sum(int((folder / 'n').read_text()) for folder in folders)"""
WRITERS = [
    "(OUT / f'{name}.txt').write_text(str(total))",
    "subprocess.run(f'echo {total} > {OUT}/{name}.txt', shell=True, check=True)",
]
TAKERS = [
    "int((OUT / f'{source}.txt').read_text())",
    "int(subprocess.check_output(['cat', OUT / f'{source}.txt']))",
]


class RandomProject:
    """Three steps. They hand on files in one order, and the suite lists them in another."""

    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.root = folder / "project"
        self.names = ["first", "second", "third"]
        self.variables = {}
        self.used = set()
        self.steps = {name: self._step(at) for at, name in enumerate(self.names)}
        order = self.random.sample(self.names, len(self.names))
        toy_project(self.root, {name: self.steps[name] for name in order})
        for name in ("data/parts", "src", "made"):
            (self.root / name).mkdir(parents=True)
        (self.root / "notebooks/script.py").write_text("import inner\nprint(inner.N)\n")
        (self.root / "src/helper.py").write_text("from base import N\ndef value(): return N\n")
        for kind in (*READERS, "settings"):
            self.change(kind)

    def _read(self):
        self.used.add(kind := self.random.choice(list(READERS)))
        return READERS[kind]

    def _step(self, at):
        choice, chance = self.random.choice, self.random.random
        name = self.names[at]
        lines = [START, "OUT = Path('..') / 'made'", f"total += {self._read()} + {self._read()}"]
        entry = {}
        if at and chance() < 0.7:
            source = choice(self.names[:at])
            lines += [f"source = '{source}'", f"total += {choice(TAKERS)}"]
            entry = {"needs": [source]} if chance() < 0.3 else {}
        if chance() < 0.5:
            setting, used = choice(list(SETTINGS.values()))
            self.used.add("settings")
            options = {"n_jobs": choice([1, 2]), "parallel": chance() < 0.6}
            lines.append(JOB.format(setting=setting, used=used, read=self._read(), **options))
        if chance() < 0.2:
            lines.append(f"print(total, file=open('{name}.log', 'a'), flush=True)")
        lines += [f"name = '{name}'", choice(WRITERS)]
        cells = {
            "parameters": "k: int = 1",
            "md": "Some prose.",
            "work": "\n".join(lines),
            "record": f"step.record('toy.{name}.total', total + 0, 'The sum')",
        }
        return entry, cells

    def change(self, kind):
        """Give one of the things that steps read a new value."""
        number, data = self.random.randrange(1, 90), self.root / "data"
        texts = {
            "text": (data / "plain.txt", number),
            "child": (data / "piped.txt", number),
            "glob": (data / f"parts/{number % 4}.txt", number),
            "outside": (self.root.parent / "beside.txt", number),
            "helper": (self.root / "src/base.py", f"N = {number}\n"),
            "script": (self.root / "notebooks/inner.py", f"N = {number}\n"),
            "optional": (data / "extra.txt", number),
            "settings": (
                self.root / "src/settings.py",
                f"DEPTH = 0\nclass Config: size = (0, 0)\ndef depth(): return DEPTH + {number}\n",
            ),
        }
        if kind in ("glob", "optional") and texts[kind][0].exists():
            texts[kind][0].unlink()
        elif kind in texts:
            texts[kind][0].write_text(str(texts[kind][1]))
        elif kind == "parquet":
            pq.write_table(pa.table({"x": [number]}), data / "rows.parquet")
        elif kind == "database":
            with closing(sqlite3.connect(data / "rows.db")) as rows:
                rows.executescript(f"drop table if exists t; create table t as select {number}")
        else:
            name = "TOY_OFFSET" if kind == "variable" else "TOY_SCALE"
            self.variables[name] = str(number) if number > 20 else None

    def _edit_notebook(self, old, new):
        path = self.root / f"notebooks/{self.random.choice(self.names)}.ipynb"
        path.write_text(path.read_text().replace(old, new))

    def edit_prose(self):
        self._edit_notebook("Some prose", "Some more prose")
        (self.root / "report/abstract.md").write_text(f"Draft {self.random.random()}.\n")
        (self.root / "data/parts/.DS_Store").write_bytes(self.random.randbytes(9))

    def edit(self):
        output = self.root / f"made/{self.random.choice(self.names)}.txt"
        match self.random.randrange(8):
            case 0:
                self._edit_notebook("total + ", "total + 7 + ")
            case 1:
                output.unlink(missing_ok=True)
            case 2:
                output.write_text("999")
            case _:
                self.change(self.random.choice(sorted(self.used)))

    def jobs(self):
        return ["--jobs", str(self.random.choice([1, 2, 3]))]

    def command(self):
        step, number = f"toy.{self.random.choice(self.names)}", self.random.randrange(2, 6)
        return self.random.choice(
            [
                ["run", step, *self.jobs()],
                ["run", step, "--force", *self.jobs()],
                ["run", step, "--set", f"{step}.k={number}", *self.jobs()],
                ["run", step, "--run", "other", "--set", f"k={number}", *self.jobs()],
                ["prune", "--delete"],
                ["run", "--dry-run"],
            ]
        )

    def without_results(self, folder):
        """Return a copy with the run's settings, and nothing that a step has made."""
        left_out = shutil.ignore_patterns("runs", "*.log", "__pycache__", "made")
        copy = shutil.copytree(self.root.parent, folder, ignore=left_out) / "project"
        (copy / "made").mkdir()
        (copy / "runs/laptop").mkdir(parents=True)
        shutil.copy(self.root / "runs/laptop/run.json", copy / "runs/laptop")
        return copy
