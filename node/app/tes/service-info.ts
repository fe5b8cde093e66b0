/** What the service says of itself. */
import { pathToFileURL } from 'node:url'
import { TES_VERSION } from '../../../protocols/tes.ts'
import type { ServiceInfo } from '../../../protocols/tes-replies.ts'
import { foldersOf, prefixesOf } from '../../../protocols/tes-storage.ts'
import { VERSION } from '../../base/version.ts'
import type { LocationComponents } from './locations.ts'
import { BACKEND_PARAMETERS } from './settings.ts'

const DESCRIPTION = 'Runs tasks on the sites of a peerbatch federation'

/** `origin` is the node's own address, as the caller knows it. */
export function serviceInfo(site: LocationComponents, user: string, origin: string): ServiceInfo {
  const { name, storage } = olderServiceInfo(site, user)
  return {
    id: `peerbatch.${site.config.name}`,
    name,
    type: { group: 'org.ga4gh', artifact: 'tes', version: TES_VERSION },
    description: DESCRIPTION,
    organization: { name: site.config.name, url: origin },
    version: VERSION,
    storage,
    tesResources_backend_parameters: BACKEND_PARAMETERS,
  }
}

/** As before TES 1.0. py-tes 0.4 asks for this, and takes no other field. */
export function olderServiceInfo(
  site: LocationComponents,
  user: string,
): { name: string; doc: string; storage: string[] } {
  const { name, tes, data } = site.config
  const folders = foldersOf(tes.paths, user).map((folder) => pathToFileURL(folder).href)
  return {
    name: `peerbatch at ${name}`,
    doc: DESCRIPTION,
    storage: [...folders, ...prefixesOf(tes.paths, user), ...data.urls],
  }
}
