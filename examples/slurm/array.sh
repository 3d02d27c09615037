#!/usr/bin/env bash
# Runs one shard of a command in each task of a Slurm job array:
#
#   sbatch --array=1-8 --gpus=1 examples/slurm/array.sh 8 collect --draw 4000 --store all.db
#   tilewise merge all.shard-*.db --store all.db
#
# The first argument is the number of shards, so that an --array of a few runs just those again.
# The rest is a `collect`, `tune --strategy exhaustive` or `doe run` command. TILEWISE names the
# executable if it isn't on the PATH. A task that is stopped or requeued resumes where it was.

#SBATCH --job-name=tilewise
#SBATCH --output=tilewise-%A-%a.log
#SBATCH --open-mode=append
#SBATCH --requeue

set -euo pipefail

if (($# < 2)) || [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
  echo "usage: sbatch --array=1-SHARDS array.sh SHARDS COMMAND..." >&2
  exit 2
fi
shards=$1
shift
exec "${TILEWISE:-tilewise}" "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards"
