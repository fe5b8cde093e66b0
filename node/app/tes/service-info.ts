/** What the service says of itself. */
import { pathToFileURL } from 'node:url'
import { TES_VERSION } from '../../../protocols/tes.ts'
import type { ServiceInfo } from '../../../protocols/tes-replies.ts'
import { VERSION } from '../../base/version.ts'
import { rootsOf } from './allowed-paths.ts'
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
  const folders = rootsOf(site, user).map((root) => pathToFileURL(root).href)
  return { name: `peerbatch at ${site.config.name}`, doc: DESCRIPTION, storage: [...folders, ...site.config.data.urls] }
}
