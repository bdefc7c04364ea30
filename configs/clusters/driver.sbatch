#!/usr/bin/env bash
# The driver itself as a SLURM job, for sites that allow no long process on a login node.
# With the environment that holds `sweep` active:
#
#     sbatch driver.sbatch study.toml --out results --cluster slurm.toml
#
# Two minutes before its wall time the driver gets SIGTERM, saves its rows and cancels its
# workers. Submit the same line again to go on.
#SBATCH --job-name=sweep-driver
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --output=sweep-driver-%j.log

exec sweep run "$@"
