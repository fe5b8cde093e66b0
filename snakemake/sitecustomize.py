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


def stat_as_at_home(path, *arguments, stat=os.stat, **options):
    """A file of which only the name was sent has its true size, as a rule's params may depend on that."""
    result = stat(path, *arguments, **options)
    if result.st_mode & 0o777 or isinstance(path, int):
        return result
    fields, times = result.__reduce__()[1]
    size = expected["sizes"].get(os.path.abspath(os.fsdecode(path)), result.st_size)
    return os.stat_result((*fields[:6], size, *fields[7:]), times)


for kind in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
    kind.add(stat_as_at_home)
os.stat = stat_as_at_home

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
