"""The last rule of the Snakefile beside it."""

from pathlib import Path

job = globals()["snakemake"]
Path(job.output[0]).write_text(f"{job.params.title}\n{Path(job.input[0]).read_text()}")
