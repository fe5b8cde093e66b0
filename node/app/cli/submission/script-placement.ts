/** Drafts a job. A batch script that was told to travel and cannot is drafted again to run in place, or is refused. */
import { isAddress } from '../../../../protocols/addresses.ts'
import { InputError } from '../../../base/errors.ts'
import { placementOf } from '../../../documents/drafts/job-flags.ts'
import type { Client } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note } from '../output.ts'
import type { Obstacle } from '../script-body/script-reader.ts'
import type { ScriptTravel } from './script-travel.ts'
import { SpecDraft } from './spec-draft.ts'
import type { SpecFlags, Words } from './spec-flags.ts'

const REASONS_SHOWN = 5
const DRY_RUN_ASKS_MS = 2_000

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
  if (travel.obstacles.length === 0) {
    script.describe(travel.remarks)
    const [own] = draft.software
    if (own) own.software = { value: travel.software, folder: process.cwd(), place: own.software?.place ?? path }
    return { draft, travel }
  }

  const reasons = reasonsOf(path, travel.obstacles)
  const refusal = (why: string): InputError =>
    new InputError(
      `${reasons}\n${path} cannot travel, and ${why}. With --as-is it goes unread, and with only its --inputs`,
    )
  if (flags.checkpoint ?? flags.dataset ?? [flags.inputs, flags.shared].flat().find((path) => path && isAddress(path)))
    throw refusal('in place it would have no checkpoints, datasets or inputs from addresses')
  if (!(await allowsHome(flags, client)))
    throw refusal('the flags allow only other sites: leave out --site to run it here')
  note(`${path} stays at home:\n${reasons}`)
  const inPlace = new SpecDraft(words, {
    ...flags,
    site: undefined,
    inputs: undefined,
    shared: undefined,
    outputs: undefined,
  })
  inPlace.script?.describe([`it runs in place${flags.outputs ? ', so its files are no outputs to fetch' : ''}`])
  return { draft: inPlace }
}

function reasonsOf(path: string, obstacles: Obstacle[]): string {
  const lines = obstacles
    .toSorted((a, b) => a.place.line - b.place.line)
    .map(({ place, reason }) => `${path}:${place.line}: ${place.inner ? `${place.inner}: ` : ''}${reason}`)
  const distinct = [...new Set(lines)]
  const more = distinct.length - REASONS_SHOWN
  return [...distinct.slice(0, REASONS_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join('\n')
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
