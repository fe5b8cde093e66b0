/** Decides which software a job and each of its steps get, and puts it into the draft. */
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { InputError } from '../../../base/errors.ts'
import type { SoftwareRequest } from '../../../documents/drafts/software-request.ts'
import type { Client } from '../../client/index.ts'
import { activeEnvironments } from '../../software/environments.ts'
import { note } from '../output.ts'
import type { SpecDraft } from './spec-draft.ts'

const ACTIVE = 'the active environment'

/** A node of an earlier release does not say whether it mounts software. */
interface Home {
  name: string
  mountsSoftware?: boolean
}

/** A job, or one of its steps. */
interface Part {
  step?: string
  spec: JobSpec
}

/** What is to be packed. `spec` is the draft's, without its software. A dry run has no `client`. */
export async function softwareRequests(
  draft: SpecDraft,
  spec: JobSpec,
  client: (() => Client) | undefined,
): Promise<SoftwareRequest[]> {
  const [own = {}, ...ofSteps] = draft.software.map(withoutNone)
  const active = own.software ? [] : activeEnvironments()
  const takers = active.length > 0 && !own.image ? partsOf(spec, ofSteps).filter(takesDefault) : []
  const named = [own, ...ofSteps].flatMap(({ software, image }) => image ?? (software?.value.length ? software : []))
  const home: Home | undefined = takers.length + named.length > 0 ? await client?.().call('site.status', {}) : undefined
  const staying = home && !home.mountsSoftware ? takers.filter((part) => namesNoOtherSite(part, home)) : []
  if (home && home.mountsSoftware === undefined && (named.length > 0 || staying.length < takers.length)) {
    throw new InputError(
      `${named[0]?.place ?? ACTIVE}: the node of ${home.name} is too old to take software: upgrade it, ` +
        'or submit with --software none and no image',
    )
  }
  if (home && staying.length > 0) await useInPlace(draft, staying, active, home)
  if (staying.length === takers.length) {
    // An earlier release refuses the field. A dry run keeps it, so that its spec means the same when it is submitted.
    return client && named.length === 0 ? [] : [own, ...ofSteps]
  }

  const written = (value: string[]): SoftwareRequest['software'] => ({ value, folder: '/', place: ACTIVE })
  const kept = new Set(staying)
  const travelling = new Set(takers.flatMap((part) => (kept.has(part) ? [] : part.step)))
  const byStep = new Map(ofSteps.map((request) => [request.step, request]))
  const others = Object.keys(spec.steps ?? {}).filter((step) => !travelling.has(step))
  return [
    { software: written(active), isDefault: true },
    ...others.map((step) => ({ ...byStep.get(step), step, software: byStep.get(step)?.software ?? written([]) })),
  ]
}

function withoutNone(request: SoftwareRequest): SoftwareRequest {
  const { software } = request
  if (!software?.value.includes('none')) return request
  if (software.value.every((entry) => entry === 'none')) return { ...request, software: { ...software, value: [] } }
  throw new InputError(`${software.place}: none cannot stand beside other software: remove one, or write ./none`)
}

/** Leaves out the steps that name their own software or image. */
function partsOf(spec: JobSpec, ofSteps: SoftwareRequest[]): Part[] {
  if (!spec.steps) return [{ spec }]
  const named = new Set(ofSteps.map(({ step }) => step))
  return Object.keys(spec.steps).flatMap((step) => (named.has(step) ? [] : { step, spec: specOfStep(spec, step) }))
}

function takesDefault({ spec: { workdir, resources } }: Part): boolean {
  return !workdir && (resources.nodes ?? 1) === 1
}

function namesNoOtherSite({ spec }: Part, home: Home): boolean {
  const { sites = [], excludeSites = [] } = spec.placement
  return sites !== 'any' && sites.every((site) => site === home.name) && !excludeSites.includes(home.name)
}

/** Without its environment the job would run with whatever Python a peer has, so it must not leave. */
async function useInPlace(draft: SpecDraft, parts: Part[], folders: string[], home: Home): Promise<void> {
  const { activationOf } = await import('../software/activation.ts')
  const activations = folders.map((folder) => activationOf(folder, ACTIVE)).reverse()
  for (const { step, spec } of parts) {
    const env: Record<string, string> = Object.assign(
      { PATH: process.env.PATH ?? '/usr/bin:/bin' },
      ...activations.map(({ variables }) => variables),
      spec.env,
    )
    for (const [name, first] of activations.flatMap(({ searchPaths }) => Object.entries(searchPaths))) {
      env[name] = [...new Set([...first, ...(env[name]?.split(':') ?? [])])].join(':')
    }
    const changed = Object.entries(env).filter(([name, value]) => spec.env[name] !== value)
    draft.keepAtHome(step, home.name, Object.fromEntries(changed))
  }
  note(
    `${home.name} cannot mount software, so the job stays there and uses ${folders.join(' and ')} where it lies: ` +
      (home.mountsSoftware === undefined
        ? 'upgrade its node to let it travel'
        : '--site any sends both to other sites'),
  )
}
