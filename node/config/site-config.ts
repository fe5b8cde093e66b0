/** Reads a site's site.yaml. */
import { statSync } from 'node:fs'
import { SiteConfig } from '../../protocols/site-config.ts'
import { readDocument } from '../documents/yaml-document.ts'
import { errorCode, InputError } from '../errors.ts'
import type { SiteFolder } from '../site-folder.ts'

const FIXED_PORT = 'peers store this address, so its port cannot be 0: choose one, such as 4710'

const DiallableConfig = SiteConfig.refine(({ listen }) => listen === 'none' || listen.port !== 0, {
  path: ['listen'],
  error: FIXED_PORT,
}).refine(({ announce }) => announce.every(({ port }) => port !== 0), { path: ['announce'], error: FIXED_PORT })

export function readSiteConfig(folder: SiteFolder): SiteConfig {
  try {
    statSync(folder.config)
  } catch (error) {
    throw new InputError(
      errorCode(error) === 'EACCES'
        ? `${folder.root} is private to the site's owner: run this under that account`
        : `${folder.root} holds no site.yaml: name a site's folder with --dir, or make one with \`peerbatch init\``,
    )
  }
  return readDocument(folder.config, DiallableConfig)
}
