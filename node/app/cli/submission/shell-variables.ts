/** What a job that runs in place takes over from the shell that submits it. */

/** These hold peerbatch's token, or describe the shell itself, its machine, or a job that it runs in. */
const WITHHELD = [
  /^PEERBATCH_/,
  /^SLURM(?!_CONF$)/,
  /^SGE_(?!ROOT$|CELL$|.*_PORT$)/,
  /^PBS_(?!CONF_FILE$|DEFAULT$|EXEC$|HOME$)/,
  /^LSB_(JOB|BATCH|DJOB|HOSTS|MCPU)/,
  /^(JOB_ID|HOME|USER|TMPDIR|HOSTNAME|CUDA_VISIBLE_DEVICES|PWD|OLDPWD|SHLVL|_|__proto__)$/,
]

interface ShellVariables {
  env: Record<string, string>
  /** Exported Bash functions, by name. */
  functions: Record<string, string>
}

export function shellVariables(): ShellVariables {
  const found: ShellVariables = { env: {}, functions: {} }
  for (const [name, value = ''] of Object.entries(process.env)) {
    const functionName = /^BASH_FUNC_([A-Za-z_]\w*)(?:%%|\(\))$/.exec(name)?.[1]
    if (functionName) found.functions[functionName] = value
    else if (/^[A-Za-z_]\w*$/.test(name) && !WITHHELD.some((pattern) => pattern.test(name))) found.env[name] = value
  }
  return found
}
