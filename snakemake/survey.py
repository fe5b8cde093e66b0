"""Stands in for `python -m snakemake` in a job script, and finds out what the job needs in order to run elsewhere.

A job's own Snakemake reads the whole workflow again, and a Snakefile may read or list any file. So this makes a dry run
of the job, watches what it touches, and writes that as JSON to the file that PEERBATCH_SURVEY names.
"""

import json
import os
import runpy
import site
import sys

sys.path[0] = os.getcwd()

import snakemake.jobs

# With the values after them, these name files that only a shared disk has.
SHARED_DISK_OPTIONS = ("--wait-for-files", "--wait-for-files-file", "--runtime-source-cache-path")

LIBRARIES = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
# Through these, too, a Snakefile reads a variable.
VARIABLE_READERS = ("get", "getenv", "__contains__", "expandvars")

read, listed, looked_at, variables_read = set(), set(), set(), set()
jobs = []


def note(paths, path):
    if isinstance(path, (str, bytes, os.PathLike)):
        paths.add(os.path.abspath(os.fsdecode(path)))


def on_event(event, arguments):
    if event not in ("open", "os.listdir", "os.scandir"):
        return
    caller = sys._getframe(1).f_code
    # Modules are found through sys.modules, and Snakemake takes checksums of files that the job does not need.
    if "importlib" in caller.co_filename or caller.co_name == "checksum":
        return
    if event != "open":
        note(listed, "." if arguments[0] is None else arguments[0])
    elif arguments[2] & os.O_ACCMODE == os.O_RDONLY:
        note(read, arguments[0])


def watched_stat(path, *arguments, stat=os.stat, **options):
    note(looked_at, path)
    return stat(path, *arguments, **options)


def watched_variable(environment, name, lookup=type(os.environ).__getitem__):
    caller = sys._getframe(1)
    while caller.f_code.co_name in VARIABLE_READERS:
        caller = caller.f_back
    if not caller.f_code.co_filename.startswith(("<", __file__, os.path.dirname(snakemake.__file__), *LIBRARIES)):
        variables_read.add(os.fsdecode(name))
    return lookup(environment, name)


def watched_init(job, *arguments, init=snakemake.jobs.Job.__init__, **options):
    init(job, *arguments, **options)
    jobs.append((job, os.getcwd()))


def without_shared_disk(words):
    option = None
    for word in words:
        option = word if word.startswith("--") else option
        if option not in SHARED_DISK_OPTIONS:
            yield word


def strings_in(constant):
    if isinstance(constant, str):
        yield constant
    for inner in constant if isinstance(constant, tuple) else getattr(constant, "co_consts", ()):
        yield from strings_in(inner)


def describe(job, folder):
    rule = job.rule
    absolute = lambda paths: [os.path.normpath(os.path.join(folder, str(path))) for path in paths if path]
    scripts = [job.format_wildcards(str(path)) for path in (rule.script, rule.notebook) if path]
    # What `workflow.source_path` gives is a copy, which the host's Snakemake makes for itself.
    inputs = [path for path in job.input if "sourcecache_entry" not in getattr(path, "flags", ())]
    in_run_block = strings_in(rule.run_func.__code__) if job.is_run else ()
    return {
        "rule": rule.name,
        "folder": folder,
        "inputs": absolute(inputs),
        "outputs": absolute([*job.output, *job.log, job.benchmark]),
        "scripts": absolute(os.path.join(str(rule.basedir), path) for path in scripts),
        "texts": [job.shellcmd or "", *(str(value) for value in job.params), *in_run_block],
        "directives": [name for name in ("conda_env", "container_img", "env_modules", "wrapper") if getattr(rule, name, None)],
        "updates": any("update" in getattr(path, "flags", ()) for path in job.output),
    }


arguments, start = list(without_shared_disk(sys.argv[1:])), os.getcwd()
sys.addaudithook(on_event)
for kind in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
    kind.add(watched_stat)
os.stat, snakemake.jobs.Job.__init__ = watched_stat, watched_init
type(os.environ).__getitem__ = watched_variable
sys.argv = ["snakemake", *arguments, "--dry-run"]
try:
    runpy.run_module("snakemake", run_name="__main__", alter_sys=True)
except SystemExit as end:
    if end.code:
        raise

for module in list(sys.modules.values()):
    note(read, getattr(module, "__dict__", {}).get("__file__"))
survey = {
    "version": snakemake.__version__,
    "python": sys.executable,
    "prefix": sys.prefix,
    "package": os.path.dirname(snakemake.__file__),
    "libraries": LIBRARIES,
    "cwd": start,
    "arguments": arguments,
    "variables": dict(os.environ),
    "variablesRead": sorted(variables_read),
    "read": sorted(read),
    "listed": sorted(listed),
    "lookedAt": sorted(looked_at),
    "jobs": [describe(job, folder) for job, folder in jobs if job.dag.needrun(job)],
}
with open(os.environ["PEERBATCH_SURVEY"], "w") as file:
    json.dump(survey, file)
