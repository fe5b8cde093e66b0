/** The commands that work only at home, each with the reason. */
import { basename } from 'node:path'
import { QUEUE_COMMANDS, REPORTING_COMMANDS } from '../../../../protocols/scheduler-commands.ts'
import type { Call } from './shell-listener.ts'

const CONTAINERS = /^(singularity|apptainer|docker|podman|podman-hpc|enroot|shifter|ch-run|udocker)$/
const OTHER_MACHINES = /^(ssh|scp|sftp|pdsh|pbsdsh|blaunch|ibrun|aprun|jsrun)$/
const DOWNLOADS =
  /^(wget|curl|gsutil|rclone|aws|prefetch|kaggle|gdown)( |$)|^git (clone|pull|fetch|push)|^wandb (agent|login|sync)/
const INSTALLS =
  /^(uv )?(pip[\d.]*|python[\d.]* -m pip) (-\S+ )*(un)?install|^(uv|poetry|pipenv|pixi) (sync|install|add|run)/

export function whyOnlyAtHome({ words, isCaptured }: Call): string | undefined {
  const [program = '', verb = '', subject = ''] = words
  const name = basename(program)
  const line = [name, ...words.slice(1)].join(' ')
  const asksScheduler = REPORTING_COMMANDS.includes(name) || (name === 'scontrol' && !subject.startsWith('hostname'))
  if (QUEUE_COMMANDS.includes(name) || (name === 'scontrol' && verb !== 'show') || (asksScheduler && isCaptured))
    return `${name} needs the batch system at home`
  if (name === 'peerbatch') return 'peerbatch needs the node at home'
  if (/^(spack|sudo|modulecmd|lmod)$/.test(name)) return `${name} works only at home`
  if (CONTAINERS.test(name))
    return `${name} cannot run in a host's sandbox: take it out of the script, and give --image`
  if (OTHER_MACHINES.test(name) || (name === 'rsync' && words.some((word) => /^[\w.@-]+:/.test(word))))
    return `${name} reaches for other machines`
  if (INSTALLS.test(line)) return 'it installs packages, and software that travels is read-only: install them first'
  return DOWNLOADS.test(line) ? `${name} needs the network, which a host's sandbox may not have` : undefined
}
