#!/bin/sh
# The script of the jobs in jobs.toml.
hostname
