"""Prints the jobs that Snakemake would run, as one line of JSON. For Snakemake 7.21 to 9.

The arguments are the path of the snakemake program, and then its own. No option of Snakemake's
gives a job's wildcards and resources exactly, so this takes the place of what --d3dag prints.
"""

import importlib
import json
import os
import sys
from typing import Any

MARK = "kilter-jobs:"


def flagged(files: Any, flag: str) -> list[Any]:
    return [file for file in files if getattr(file, "flags", {}).get(flag)]


def plain(resources: Any) -> dict[str, Any]:
    """Without those that depend on an input that is yet to be made."""
    known = {name: value for name, value in resources.items() if type(value) in (int, float, str)}
    return {name: value for name, value in known.items() if value != "<TBD>"}


def obstacle(job: Any) -> Any:
    if job.rule.is_checkpoint:
        return "checkpoint"
    return next((flag for flag in ("pipe", "service", "dynamic") if flagged(job.output, flag)), None)


def print_jobs(dag: Any) -> None:
    parents = dag._dependencies if hasattr(dag, "_dependencies") else dag.dependencies
    jobs = [job for job in dag.jobs if dag.needrun(job) and (job.output or not job.is_norun)]
    places = {job: at for at, job in enumerate(jobs)}

    def temporary(job: Any) -> list[str]:
        is_target = job in dag.targetjobs and job.rule in dag.targetrules
        files = [] if is_target else flagged(job.output, "temp")
        return [os.path.abspath(file) for file in files if file not in dag.targetfiles]

    def described(job: Any) -> dict[str, Any]:
        is_local = [file for file in job.input if not {"remote_object", "storage_object"} & set(file.flags)]
        return {
            "rule": job.rule.name,
            "wildcards": {name: str(value) for name, value in job.wildcards_dict.items()},
            "inputs": [os.path.abspath(file) for file in is_local],
            "outputs": [str(file) for file in job.output],
            "threads": job.threads,
            "resources": plain(job.resources),
            "after": sorted(places[parent] for parent in parents[job] if parent in places),
            "obstacle": obstacle(job),
        }

    makers = {maker for job in jobs for maker in (job, *parents[job])}
    answer = {
        "program": PROGRAM,
        "jobs": [described(job) for job in jobs],
        "temporary": sorted({file for maker in makers for file in temporary(maker)}),
        "has_checkpoints": any(rule.is_checkpoint for rule in dag.rules),
    }
    print(f"\n{MARK}{json.dumps(answer)}", file=sys.__stdout__, flush=True)


def main() -> None:
    snakemake = importlib.import_module("snakemake")
    version = tuple(int(part) for part in snakemake.__version__.split(".")[:2])
    if version < (7, 21):
        sys.exit(f"Kilter needs Snakemake 7.21 or later, and this is {snakemake.__version__}")
    command = snakemake if version < (8, 0) else importlib.import_module("snakemake.cli")
    dag_type = importlib.import_module("snakemake.dag").DAG
    begin = dag_type.__init__

    def begin_strictly(dag: Any, *arguments: Any, **named: Any) -> None:
        # For a picture, what a job left half written counts as done.
        begin(dag, *arguments, **{**named, "ignore_incomplete": False})

    dag_type.__init__, dag_type.d3dag = begin_strictly, print_jobs
    command.main(["--d3dag", "--rerun-incomplete", "--nolock", *sys.argv[2:]])


if __name__ == "__main__":
    PROGRAM = sys.argv[1]
    main()
