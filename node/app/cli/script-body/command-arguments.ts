/** What the usual commands do with their arguments, and which of them start another command. */
import { basename } from 'node:path'
import type { Use } from './findings.ts'
import { isKnown, namesNothing } from './shell-state.ts'

const names = (text: string): Set<string> => new Set(text.split(/\s+/))

const READS_NONE =
  names(`echo printf date hostname sleep seq expr bc basename dirname pwd whoami id uname uptime free nproc
  lscpu nvidia-smi which printenv env tr yes ps df realpath readlink mktemp sync lsb_release tput clear`)
/** They read and write only the files that they are given. */
const PLAIN =
  names(`cat head tail wc sort uniq cut paste join comm diff cmp sed awk gawk grep egrep fgrep zcat tac nl rev shuf
  split od base64 md5sum sha1sum sha256sum cksum stat file cp mv rm rmdir ln mkdir touch tee chmod gzip gunzip`)
/** Their first operand is a pattern or a program. */
const HAS_PATTERN = names('sed awk gawk grep egrep fgrep zgrep jq')
const COMPRESSES = names('gzip gunzip bzip2 bunzip2 xz unxz pigz')
const OUTPUT_OPTION =
  /^(-[oO]|of|-*((\w+[-_.])?out(put|file)?|save|log(file|s)?|dest|results?)([-_.]?(file|path|dir|folder|to|prefix))?)$/i

/** Each with its options that take a value as a word of its own, and how many operands come before the command. */
const WRAPPERS: Record<string, [valued: RegExp, operands: number]> = {
  time: [/^(-[of]|--output|--format)$/, 0],
  nice: [/^-n$/, 0],
  nohup: [/^$/, 0],
  stdbuf: [/^-[ioe]$/, 0],
  env: [/^-[uC]$/, 0],
  timeout: [/^(-[sk]|--signal|--kill-after)$/, 1],
  taskset: [/^$/, 1],
  numactl: [/^-[CNmi]$/, 0],
  xargs: [/^-[IPnLda]$/, 0],
}
const MPI_LAUNCHER = /^(mpirun|mpiexec|orterun|prterun)(\.\w+)?$/
const MPI_PAIR = /^--?(g?mca|prtemca|g?env)$/
const MPI_VALUED =
  /^--?(n|np|c|N|x|H|f|ppn|npernode|perhost|hosts?|(host|machine)file|wdir|wd|(map|rank)-by|bind-to|prefix)$/

export function readsNoFiles(program: string): boolean {
  return READS_NONE.has(basename(program))
}

/** Whether a program may read files that its arguments do not name. */
export function isOpaque([program = '', ...args]: string[]): boolean {
  const name = basename(program)
  return (
    !READS_NONE.has(name) &&
    (!PLAIN.has(name) || args.some((arg) => namesNothing(arg) || (name.endsWith('grep') && /^-\w*[rR]/.test(arg))))
  )
}

export function usesOf([program = '', ...args]: string[]): [word: string, use: Use][] {
  const name = basename(program)
  const isOption = (arg: string): boolean => /^-./.test(arg)
  const operands = args.filter((arg) => !isOption(arg))
  const all = (words: string[], use: Use): [string, Use][] => words.map((word) => [word, use])
  if (name === 'mkdir') return all(operands, 'make')
  if (name === 'touch') return all(operands, 'append')
  if (name === 'tee') return all(operands, args.some((arg) => /^(-a|--append)$/.test(arg)) ? 'append' : 'write')
  if (name === 'rm' || name === 'rmdir') return all(operands, 'remove')
  if (COMPRESSES.has(name) && !args.some((arg) => /^-\w*[cktl]|^--(stdout|keep)/.test(arg)))
    return [...all(operands, 'read'), ...all(operands, 'remove')]
  if (/^(cp|mv|ln|rsync)$/.test(name) && operands.length > 1 && !args.includes('-t')) {
    const sources = operands.slice(0, -1)
    return [
      ...all(sources, 'read'),
      ...all(name === 'mv' ? sources : [], 'remove'),
      ...all(operands.slice(-1), 'write'),
    ]
  }
  if (name === 'tar' && /^-?\w*c\w*f$/.test(args[0] ?? ''))
    return [...all(args.slice(1, 2), 'write'), ...all(args.slice(2), 'read')]
  const pattern = HAS_PATTERN.has(name) && !args.includes('-f') && args.findIndex(isPattern)
  return args.flatMap((arg, at): [string, Use][] => {
    if (at === pattern) return [[arg, 'text']]
    const before = args[at - 1] ?? ''
    const [, option = isOption(before) ? before : '', value = arg] = /^([\w.+-]+)=(.*)$/s.exec(arg) ?? []
    if (isOption(value) || (/\s/.test(value) && !value.startsWith('/'))) return [[value, 'text']]
    const use = OUTPUT_OPTION.test(option) && !HAS_PATTERN.has(name) ? 'write' : 'read'
    return all(/^\/[^\s]*[:,]/.test(value) ? value.split(/[:,]/) : [value], use)
  })
}

function isPattern(arg: string, at: number, args: string[]): boolean {
  return !arg.startsWith('-') && !/^-[vFABCm]$/.test(args[at - 1] ?? '')
}

/** Splits `timeout 60 ./fit` into its own arguments and the command that it starts. */
export function wrappedBy([program = '', ...args]: string[]): { own: string[]; command: string[] } | undefined {
  const name = basename(program)
  const isMpi = MPI_LAUNCHER.test(name)
  const [valued, operands] = isMpi ? [MPI_VALUED, 0] : Object.hasOwn(WRAPPERS, name) ? (WRAPPERS[name] ?? []) : []
  if (!valued || operands === undefined) return undefined
  let at = 0
  for (let arg = args[0]; arg !== undefined && /^-|^\w+=/.test(arg); arg = args[at]) {
    at += isMpi && MPI_PAIR.test(arg) ? 3 : valued.test(arg) ? 2 : 1
  }
  at += operands
  return at < args.length ? { own: args.slice(0, at), command: args.slice(at) } : undefined
}

export function isMpiLauncher(program: string): boolean {
  return MPI_LAUNCHER.test(basename(program))
}

/** The machines that mpirun is told to use, unless that is only this one. */
export function otherHostsIn(options: string[]): string | undefined {
  const hosts = options[options.findIndex((option) => /^--?(H|hosts?)$/.test(option)) + 1 || -1]
  return hosts && isKnown(hosts) && !/^(localhost(:\d+)?(,|$))+$/.test(hosts) ? hosts : undefined
}
