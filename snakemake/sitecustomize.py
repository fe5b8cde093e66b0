"""Python loads this before a travelling job's Snakemake starts. It fails a job that would not do what it does at home.

The host's Snakemake works the job out again from the Snakefile. Were a file missing that the rule's inputs depend on,
it could run the rule on other inputs, and succeed.
"""

import atexit
import json
import os
import sys

folder = os.path.dirname(__file__)
with open(os.path.join(folder, "expected.json")) as file:
    expected = json.load(file)

# The programs that the rule starts are not to load this again.
os.environ["PYTHONPATH"] = os.pathsep.join(path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path != folder)
if not os.environ["PYTHONPATH"]:
    del os.environ["PYTHONPATH"]

import snakemake.jobs


def fail(why):
    sys.stdout.flush()
    print(f"peerbatch: {why}", file=sys.stderr, flush=True)
    os._exit(1)


if snakemake.__version__.split(".")[0] != expected["version"].split(".")[0]:
    fail(
        f"this site has Snakemake {snakemake.__version__}, and the workflow runs {expected['version']}: "
        "install Snakemake in a conda environment or venv, which travels"
    )

inputs, started = set(), []


def watched_init(job, *arguments, init=snakemake.jobs.Job.__init__, **options):
    init(job, *arguments, **options)
    started.append(job.rule.name)
    inputs.update(os.path.abspath(str(path)) for path in job.input)


@atexit.register
def check_inputs():
    missed = sorted(set(expected["inputs"]) - inputs)
    if started and missed:
        fail(f"{missed[0]} is an input of this job at home, but not here: take peerbatch_site from the rule")


snakemake.jobs.Job.__init__ = watched_init
