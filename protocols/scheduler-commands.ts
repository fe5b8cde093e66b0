/** The scheduler's commands that scripts call, for submit and for their stand-ins. The worker loads this, so it must not load zod. */

/** srun's options after which no value follows as a word of its own. */
export const SRUN_SWITCHES = {
  letters: 'EHIKOQXZklsuv',
  names: `contiguous disable-status exact exclusive immediate kill-on-bad-exit label nice no-kill overcommit
    overlap oversubscribe preserve-env propagate pty quiet quit-on-interrupt resv-ports spread-job unbuffered
    use-min-nodes verbose whole x11`.split(/\s+/),
}

/** With these a script only reports on its job. */
export const REPORTING_COMMANDS = 'squeue sinfo sacct sstat seff qstat qhost bjobs'.split(' ')

/** With these it changes its scheduler's queue. */
export const QUEUE_COMMANDS = 'sbatch salloc scancel sbcast qsub qrsh qdel qalter bsub bkill'.split(' ')
