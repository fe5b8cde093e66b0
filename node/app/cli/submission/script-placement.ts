/** Drafts a job. A batch script that was told to travel and cannot is drafted again to run in place, or is refused. */
import { isAddress } from '../../../../protocols/addresses.ts'
import { InputError } from '../../../base/errors.ts'
import { placementOf } from '../../../documents/drafts/job-flags.ts'
import type { Client } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note } from '../output.ts'
import type { Obstacle } from '../script-body/findings.ts'
import type { ScriptTravel } from './script-travel.ts'
import { SpecDraft } from './spec-draft.ts'
import type { SpecFlags, Words } from './spec-flags.ts'

const REASONS_SHOWN = 5
const DRY_RUN_ASKS_MS = 2_000
const OTHER_SITES_ONLY = 'the flags allow only other sites: leave out --site to run it here'
const NO_SITE_MOUNTS = 'none of its sites can show files at their own paths, which takes bubblewrap and this release'

export async function draftOf(
  words: Words,
  flags: SpecFlags & ClientOptions,
  client?: () => Client,
): Promise<{ draft: SpecDraft; travel?: ScriptTravel }> {
  const draft = new SpecDraft(words, flags)
  const { script } = draft
  if (!script?.travelsWithFolder) {
    script?.describe()
    return { draft }
  }
  const { path } = script.request
  const travel = (await import('./script-travel.ts')).planTravel(script.request, draft, flags)
  const notInPlace = whyNotInPlace(flags)
  if (travel.obstacles.length > 0) {
    const reasons = reasonsOf(path, travel.obstacles)
    const refusal = notInPlace ?? ((await allowsHome(flags, client)) ? undefined : OTHER_SITES_ONLY)
    if (!refusal) return inPlace(words, flags, `${path} stays at home:\n${reasons}`)
    throw new InputError(
      `${reasons}\n${path} cannot travel, and ${refusal}. With --as-is it goes unread, and with only its --inputs`,
    )
  }
  if (client && (await noSiteMounts(flags, client()))) {
    if (travel.runsInAnyFolder) {
      note(NO_SITE_MOUNTS)
      return draftOf(words, { ...flags, asIs: true }, client)
    }
    if (!notInPlace && (await allowsHome(flags, client)))
      return inPlace(words, flags, `${path} stays at home: ${NO_SITE_MOUNTS}`)
    note(`warning: ${NO_SITE_MOUNTS}, so it will wait. With --as-is it goes now, with only its --inputs`)
  }
  script.describe(travel.remarks)
  const [own] = draft.software
  if (own) own.software = { value: travel.software, folder: process.cwd(), place: own.software?.place ?? path }
  return { draft, travel }
}

function whyNotInPlace({ checkpoint, dataset, inputs, shared }: SpecFlags): string | undefined {
  const isLacking = checkpoint ?? dataset ?? [inputs, shared].flat().find((path) => path && isAddress(path))
  return isLacking ? 'in place it would have no checkpoints, datasets or inputs from addresses' : undefined
}

function inPlace(words: Words, flags: SpecFlags, why: string): { draft: SpecDraft } {
  note(why)
  const draft = new SpecDraft(words, {
    ...flags,
    site: undefined,
    inputs: undefined,
    shared: undefined,
    outputs: undefined,
  })
  draft.script?.describe([`it runs in place${flags.outputs ? ', so its files are no outputs to fetch' : ''}`])
  return { draft }
}

function reasonsOf(path: string, obstacles: Obstacle[]): string {
  const lines = obstacles
    .toSorted((a, b) => a.place.line - b.place.line)
    .map(({ place, reason }) => `${path}:${place.line}: ${place.inner ? `${place.inner}: ` : ''}${reason}`)
  const distinct = [...new Set(lines)]
  const more = distinct.length - REASONS_SHOWN
  return [...distinct.slice(0, REASONS_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join('\n')
}

/** Whether the sites that the flags allow would run a task, but none with mounts. */
async function noSiteMounts(flags: SpecFlags, client: Client): Promise<boolean> {
  const wouldRun = async (fields: object): Promise<boolean> => {
    const spec = { command: ['true'], placement: placementOf(flags), ...fields }
    const { choices } = await client.call('job.plan', { spec })
    return choices.some(({ finishSeconds }) => finishSeconds !== null)
  }
  return !(await wouldRun({ mounts: { '/work': '.' } })) && wouldRun({})
}

/** A dry run needs no node. Without one, it takes the sites that are named for others. */
async function allowsHome(flags: SpecFlags & ClientOptions, client?: () => Client): Promise<boolean> {
  const { sites = 'any', excludeSites } = placementOf(flags)
  if (sites === 'any' && !excludeSites) return true
  const nameOfHome = async (): Promise<string> => {
    const signal = client ? undefined : AbortSignal.timeout(DRY_RUN_ASKS_MS)
    return (await (client?.() ?? connect(flags)).call('site.status', {}, { signal })).name
  }
  const home = await (client ? nameOfHome() : nameOfHome().catch(() => ''))
  return (sites === 'any' || sites.includes(home)) && !excludeSites?.includes(home)
}
