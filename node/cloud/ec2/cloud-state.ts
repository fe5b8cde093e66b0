/** cloud.json in a site's folder: what `cloud network` and `cloud image` have made at AWS, for launches to use. */
import { existsSync } from 'node:fs'
import { z } from 'zod'
import { writeJson } from '../../base/durable-file.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { readDocument } from '../../documents/yaml-document.ts'

const VERSION = 1

/** Fields that launches do not need are kept as they are. */
const CloudState = z.looseObject({
  /** Present only while the private network can be used. */
  network: z.looseObject({ subnetIds: z.array(z.string()), securityGroupId: z.string() }).optional(),
  /** By architecture, as Node names it: x64 or arm64. */
  images: z.record(z.string(), z.string()).optional(),
})
export type CloudState = z.infer<typeof CloudState>

const StoredState = CloudState.extend({
  version: z.literal(VERSION, { error: `this release reads version ${VERSION}; a higher one needs a newer peerbatch` }),
})

export function readCloudState(folder: SiteFolder): CloudState {
  const path = folder.cloud
  if (!existsSync(path)) return {}
  const { version: _, ...state } = readDocument(path, StoredState)
  return state
}

export function writeCloudState(folder: SiteFolder, state: CloudState): void {
  writeJson(folder.cloud, { version: VERSION, ...state })
}
