/** What the addresses and image names in a task stand for, if its user may reach them. */
import {
  isEncryptedOrLocal,
  isS3,
  parseS3Address,
  parseWebAddress,
  type S3Address,
  shown,
} from '../../../protocols/addresses.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { prefixesOf } from '../../../protocols/tes-storage.ts'
import { OWNER } from '../../../protocols/users.ts'
import { InputError, orElse } from '../../base/errors.ts'
import { isAllowed, isAllowedInS3 } from '../../remote-data/allowed-urls.ts'
import { ForbiddenError } from '../service/errors.ts'
import { parseRegistryReference, type RegistryReference } from '../software/images/reference.ts'
import { AllowedPaths, type PathComponents } from './allowed-paths.ts'

export type LocationComponents = PathComponents & { config: Pick<SiteConfig, 'data'> }

export type Location = { kind: 'file'; path: string } | ({ kind: 's3' } & S3Address) | { kind: 'web'; url: URL }

type Access = 'read' | 'write'

export class Locations {
  readonly paths: AllowedPaths
  readonly #home: string
  /** Undefined for the owner, who may use any address. */
  readonly #prefixes: Record<Access, string[]> | undefined

  constructor(site: LocationComponents, user: string) {
    const { name, tes, data } = site.config
    const write = prefixesOf(tes.paths, user)
    this.paths = new AllowedPaths(site, user)
    this.#home = name
    this.#prefixes = user === OWNER ? undefined : { read: [...write, ...data.urls], write }
  }

  async ofFile(address: string, access: Access): Promise<Location> {
    const path = localPathOf(address)
    if (path) {
      await this.paths.resolve(path)
      return { kind: 'file', path }
    }
    if (isS3(address)) {
      const object = parseS3Address(address)
      this.#assertListed(address, access, (prefixes) => isAllowedInS3(prefixes, object))
      return { kind: 's3', ...object }
    }
    if (!/^https?:/i.test(address)) {
      throw new InputError(`${shown(address)} cannot be reached: give an absolute path, or file:///, https:// or s3://`)
    }
    const url = parseWebAddress(address)
    this.#assertListed(address, access, (prefixes) => isAllowed(prefixes, url))
    return { kind: 'web', url }
  }

  /** For the redirects of a download. */
  mayRead(url: URL): boolean {
    return !this.#prefixes || isAllowed(this.#prefixes.read, url)
  }

  /** An image in a registry, or the path of an archive or SIF file. */
  async ofImage(name: string): Promise<RegistryReference | string> {
    const path = localPathOf(name)
    if (path) return this.paths.resolve(path)
    const reference = parseRegistryReference(name.replace(/^docker:\/\//, ''))
    if (!reference) {
      throw new InputError(`${name} names no image: write REGISTRY/NAME:TAG, or the absolute path of an archive`)
    }
    const place = `${reference.registry}/${reference.repository}`
    const urls = [new URL(`https://${place}`), new URL(`http://${place}`)].filter(isEncryptedOrLocal)
    this.#assertListed(`https://${place}`, 'read', (prefixes) => urls.some((url) => isAllowed(prefixes, url)))
    return reference
  }

  #assertListed(address: string, access: Access, isListed: (prefixes: string[]) => boolean): void {
    if (!this.#prefixes || isListed(this.#prefixes[access])) return
    const setting = access === 'read' ? 'data.urls' : 'tes.paths, so it cannot be written'
    throw new ForbiddenError(
      `${shown(address)} is not under ${setting}: ask the owner of ${this.#home} to add it in site.yaml`,
    )
  }
}

/** Snakemake puts `file://` before a path as it is. So an address is decoded only if an encoder could have made it. */
export function localPathOf(address: string): string | undefined {
  if (address.startsWith('/')) return address
  const [, path] = /^file:(?:\/\/(?:localhost)?|(?!\/\/))(\/.*)$/is.exec(address) ?? []
  if (!path || /[^!-~]|[#?]|%00/.test(path)) return path
  return orElse(path, () => decodeURIComponent(path))
}
