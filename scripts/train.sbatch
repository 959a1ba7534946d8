#!/bin/bash
# Fine-tunes Surgformer under Slurm, with a process for each GPU. It takes the flags of `surgformer train`:
#
#     sbatch scripts/train.sbatch --recipe cholec80 --data_dir cholec80 --output_dir runs/cholec80
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@900
#SBATCH --requeue
#SBATCH --open-mode=append

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
export WORLD_SIZE=$SLURM_NTASKS LOCAL_WORLD_SIZE=$SLURM_NTASKS_PER_NODE

trap : TERM # This script must outlive the signal, or Slurm would end the job before the checkpoint is saved.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    bash -c 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec surgformer train "$@"' train "$@"
status=$?

# Slurm itself requeues a job that it pre-empts, and a cancelled one is no longer running. That leaves the time limit.
if [ $status -eq 143 ] && [ "$(squeue --noheader --job "$SLURM_JOB_ID" --format %T)" = RUNNING ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
