/** What a site needs of a cloud. open-provider.ts picks the implementation. */
import type { Catalog, CloudConfig, LaunchRequest, LaunchResult, SeenInstance } from '../../protocols/cloud.ts'
import type { Member } from '../../protocols/ids.ts'
import type { Check } from '../base/check.ts'
import type { SiteFolder } from '../base/site-folder.ts'

export interface Provider {
  /** What can be rented, where and at what price. */
  catalog(signal: AbortSignal): Promise<CatalogReport>
  /** Never rejects. */
  launch(request: LaunchRequest, signal: AbortSignal): Promise<LaunchResult>
  /** Every instance of this site, lately terminated ones too. A new one may be missing for minutes. */
  list(signal: AbortSignal): Promise<SeenInstance[]>
  terminate(id: string, signal: AbortSignal): Promise<void>
  /** Puts an error of these calls into one line, with the fix where one is known. */
  explain(error: unknown): string
  /** What `peerbatch doctor` checks once `list` has worked. It must cost nothing. */
  check(instances: SeenInstance[], signal: AbortSignal): AsyncGenerator<Check>
  close(): void
}

export interface ProviderOptions {
  site: Member
  config: CloudConfig
  folder: SiteFolder
  /** The instance's boot script. It is the same for the same request, whenever it is asked for. */
  userData(request: LaunchRequest): Promise<string>
}

export interface CatalogReport {
  catalog: Catalog
  /** Why anything is missing from the catalog, or out of date. */
  problems: CatalogProblem[]
}

export interface CatalogProblem {
  topic: 'subnets' | 'types' | 'image' | 'prices'
  /** With its fix. */
  text: string
  /** Whether everything can be rented all the same. */
  isMinor: boolean
}
