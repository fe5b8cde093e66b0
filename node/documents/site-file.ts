/** Reads a site's site.yaml. */
import { statSync } from 'node:fs'
import { type Address, SiteConfig } from '../../protocols/site-config.ts'
import { errorCode, InputError } from '../base/errors.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { readDocument } from './yaml-document.ts'

const FIXED_PORT = 'peers store this address, so its port cannot be 0: choose one, such as 4710'

const DiallableConfig = SiteConfig.refine(({ listen }) => listen === 'none' || listen.port !== 0, {
  path: ['listen'],
  error: FIXED_PORT,
}).refine(({ announce }) => announce.every(({ port }) => port !== 0), { path: ['announce'], error: FIXED_PORT })

export const OPEN_THE_PORT = 'add `workers: { listen: 0.0.0.0:4712 }` to site.yaml, and start the node again'

const RunnableConfig = DiallableConfig.superRefine(({ listen, rpc, workers, runners, cloud }, context) => {
  const refuse = (path: PropertyKey[], message: string): void => context.addIssue({ code: 'custom', path, message })
  if (!workers) {
    if (cloud) refuse(['cloud'], `instances need a port to dial: ${OPEN_THE_PORT}`)
    const at = runners.findIndex((runner) => runner.kind !== 'local' && runner.pilots.length > 0)
    if (at >= 0) refuse(['runners', at, 'pilots'], `pilots need a port to dial: ${OPEN_THE_PORT}`)
  }
  if (clash(rpc.listen, listen)) refuse(['rpc', 'listen'], '`listen` has this port: choose another')
  if (workers && [listen, rpc.listen].some((other) => clash(workers.listen, other))) {
    refuse(['workers', 'listen'], '`listen` or `rpc.listen` has this port: choose another')
  }
})

function clash(one: Address, other: Address | 'none'): boolean {
  if (other === 'none' || one.port === 0 || one.port !== other.port) return false
  return one.host === other.host || [one.host, other.host].includes('0.0.0.0')
}

/** Also refuses settings that are each valid, but with which no node could start. */
export function readRunnableConfig(folder: SiteFolder): SiteConfig {
  return readSiteConfig(folder, RunnableConfig)
}

export function readSiteConfig(folder: SiteFolder, schema = DiallableConfig): SiteConfig {
  try {
    statSync(folder.config)
  } catch (error) {
    throw new InputError(
      errorCode(error) === 'EACCES'
        ? `${folder.root} is private to the site's owner: run this under that account`
        : `${folder.root} holds no site.yaml: name a site's folder with --dir, or make one with \`peerbatch init\``,
    )
  }
  return readDocument(folder.config, schema)
}
