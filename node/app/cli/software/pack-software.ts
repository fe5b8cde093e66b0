/**
 * From a job's software and image as they were written, to the packed trees that its spec names.
 * All of it is listed before any is packed, so that a job that is refused has uploaded nothing.
 */
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import type { Image, PackedTree, Software } from '../../../../protocols/software.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { counted, firstFew, formatSize } from '../../../../protocols/units.ts'
import { ActionError, errorCode, InputError } from '../../../base/errors.ts'
import type { SoftwareRequest, Written } from '../../../documents/drafts/software-request.ts'
import type { SourceEntry } from '../../../files/packs/pack-tree.ts'
import type { Client } from '../../client/index.ts'
import { interruptibly } from '../exit.ts'
import { withHome } from '../home-path.ts'
import { note } from '../output.ts'
import { withProgress } from '../progress.ts'
import { recall, remember, userCache } from '../user-cache.ts'
import { type Listing, listingOf } from './listing.ts'
import { type Contents, takeSnapshot } from './snapshot.ts'
import { type Survey, surveyFolders } from './survey.ts'

const NOT_PACKED_YET: PackedTree = { sha256: EMPTY_SHA256, sizeBytes: 0, packedBytes: 0, unpackedBytes: 0 }

type Listed<T> = Omit<T, 'tree'> & { listing: Listing }

interface ListedRequest {
  request: SoftwareRequest
  software?: (Software | Listed<Software>)[]
  image?: Image | Listed<Image>
}

export class ListedSoftware {
  readonly #requests: ListedRequest[] = []
  /** By what was written, as many steps may name the same. */
  readonly #surveys = new Map<string, Survey>()
  readonly #images = new Map<string, Listed<Image>>()
  readonly #trees = new Map<Listing, PackedTree>()
  /** What was written as packed already, by its hash. */
  readonly #given = new Map<string, { name: string; place: string }>()
  readonly #remarks: string[] = []

  async add(request: SoftwareRequest): Promise<void> {
    const software = request.software && (await this.#listFolders(request.software, request.isDefault))
    this.#requests.push({ request, software, image: request.image && (await this.#listImage(request.image)) })
  }

  /** What each request comes to. Until `pack` has run, its trees are stand-ins. */
  fields(): [SoftwareRequest, Pick<JobSpec, 'software' | 'image'>][] {
    const withTree = <T extends { listing: Listing }>({
      listing,
      ...rest
    }: T): Omit<T, 'listing'> & { tree: PackedTree } => ({
      ...rest,
      tree: this.#trees.get(listing) ?? NOT_PACKED_YET,
    })
    return this.#requests.map(({ request, software, image }) => [
      request,
      {
        software: software?.map((entry) => ('listing' in entry ? withTree(entry) : entry)),
        image: image && 'listing' in image ? withTree(image) : image,
      },
    ])
  }

  /** Says what travels, and packs it. It is sent if there is a `client`. */
  async pack(client: Client | undefined, isDryRun: boolean): Promise<void> {
    if (client) await this.#sendGiven(client)
    for (const remark of this.#remarks) note(remark)
    const listed = [...this.#images.values(), ...[...this.#surveys.values()].flatMap(({ mounts }) => mounts)]
    for (const listing of new Set(listed.map(({ listing }) => listing))) {
      const tree = await snapshotOf(listing.name, listing, client)
      this.#trees.set(listing, tree)
      if (isDryRun) remember('dry-runs', tree.sha256, { root: listing.root, entries: listing.entries() })
    }
  }

  async #listFolders(written: Written<(string | Software)[]>, isDefault = false): Promise<ListedRequest['software']> {
    const paths = written.value.filter((entry) => typeof entry === 'string')
    const given = written.value.filter((entry) => typeof entry !== 'string')
    for (const { path, tree } of given) this.#given.set(tree.sha256, { name: path, place: written.place })
    if (paths.length === 0) return given
    const key = JSON.stringify([written.folder, paths])
    let survey = this.#surveys.get(key)
    if (!survey) {
      survey = await surveyFolders({ ...written, value: paths }).catch((error) => {
        if (!isDefault || !(error instanceof InputError)) throw error
        throw new InputError(`${error.message}. With --software none, the job goes without it`)
      })
      this.#surveys.set(key, survey)
      this.#remarks.push(...describe(survey, isDefault))
    }
    return [...survey.mounts, ...given]
  }

  async #listImage({ value, folder, place }: Written<string | Image>): Promise<ListedRequest['image']> {
    if (typeof value !== 'string') {
      this.#given.set(value.tree.sha256, { name: value.name, place })
      return value
    }
    const key = JSON.stringify([folder, value])
    const known = this.#images.get(key)
    if (known) return known
    const { obtainImage } = await import('../../software/images/obtain-image.ts')
    const { root, variables, arch } = await interruptibly('nothing was submitted', (signal) =>
      withProgress(`reading ${value}`, (onProgress) =>
        obtainImage(withHome(value), { folder, cache: userCache('images'), signal, onProgress, onRemark: note }),
      ),
    )
    const image = { name: value, variables, arch, listing: { ...listingOf(root, { place }), name: value } }
    this.#images.set(key, image)
    this.#remarks.push(`the image ${value} travels with the job: ${sizeOf([image.listing])}`)
    return image
  }

  /** A dry run uploads nothing, so the trees of its spec are packed again from the listings that it left. */
  async #sendGiven(client: Client): Promise<void> {
    if (this.#given.size === 0) return
    const { missing } = await client.call('blob.missing', { sha256s: [...this.#given.keys()] })
    for (const [sha256, { name, place }] of this.#given) {
      const listing = recall<{ root: string; entries: SourceEntry[] }>('dry-runs', sha256)
      if (!listing && !missing.includes(sha256)) continue
      const tree = await (listing &&
        snapshotOf(name, { root: listing.root, entries: () => listing.entries }, client).catch((error) => {
          if (errorCode(error) !== 'ENOENT' && !(error instanceof ActionError && /changed while/.test(error.message)))
            throw error
        }))
      if (tree?.sha256 === sha256) continue
      throw new InputError(
        `${place}: the node lacks this snapshot of ${name}, and it cannot be taken again here: ` +
          'give its plain name, with --software or --image',
      )
    }
  }
}

function snapshotOf(name: string, contents: Contents, client: Client | undefined): Promise<PackedTree> {
  return withProgress(`${client ? 'sending' : 'reading'} ${name}`, (onProgress) =>
    takeSnapshot(contents, { client, onProgress }),
  )
}

function describe({ mounts, named, along }: Survey, isDefault: boolean): string[] {
  const listings = [...new Set(mounts.map(({ listing }) => listing))]
  const leftOut = listings.flatMap((listing) => listing.leftOut)
  const optOut = isDefault ? ' (--software none leaves it here)' : ''
  return [
    `${named.join(' and ')} ${named.length > 1 ? 'travel' : 'travels'} with the job: ${sizeOf(listings)}${optOut}`,
    ...(along.length > 0 ? [`that includes ${firstFew(along)}`] : []),
    ...(leftOut.length > 0 ? [`warning: the job goes without ${firstFew(leftOut)}`] : []),
  ]
}

function sizeOf(listings: Listing[]): string {
  const count = listings.reduce((sum, { count }) => sum + count, 0)
  return `${counted(count, 'file')}, ${formatSize(listings.reduce((sum, { bytes }) => sum + bytes, 0))}`
}
