/**
 * What a site can do beyond the first release. Sites upgrade separately and ignore fields that they do not know, so
 * a site says what it can do when it connects, and a task is offered and assigned only to one that has all it needs.
 */
import { z } from 'zod'
import { boundedList } from './bounded-collections.ts'

/** Each with what a site that lacks it cannot do, as users are told. */
const CAPABILITIES = {
  trees: 'carry links, empty folders, modes and dates',
  'whole-logs': 'keep long logs whole',
  deletes: 'delete what it holds of a job',
  enclosures: 'take small files along with messages',
  'literal-braces': 'leave braces as typed',
  software: 'mount software and images',
  modules: 'load environment modules',
  checkpoints: 'take checkpoints, and warn a task before it is stopped',
  'shared-inputs': 'share inputs among tasks',
  datasets: 'show datasets',
  'task-numbers': 'give the tasks of a Slurm array their ids',
  'pbs-and-lsf': 'run #PBS and #BSUB scripts',
  secrets: 'keep secrets',
  'stand-ins': 'give a batch script module, conda and srun',
  mounts: "show a task's files at absolute paths",
} as const

export type Capability = keyof typeof CAPABILITIES

export const OWN_CAPABILITIES: readonly string[] = Object.keys(CAPABILITIES)

/** Not announced, but found of a peer: its guests' tasks see the very files that this site's own do. */
export const SAME_FILES = 'same-files'

/** Follows a site's name. */
export function whyLacking(capability: string): string {
  return `must upgrade peerbatch to ${CAPABILITIES[capability as Capability] ?? capability}`
}

/** A later release has names that this one does not know. */
export const Capabilities = boundedList(z.string().max(64), 256)
