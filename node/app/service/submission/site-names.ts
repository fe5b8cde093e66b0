/** Checks the sites that a job names against this site and its federation, which a schema cannot do. */

import { closest, distance } from 'fastest-levenshtein'
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import { permits } from '../../../../src/context/neighbours.ts'
import { InputError } from '../../../base/errors.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'

export interface SiteNameComponents {
  config: Pick<SiteConfig, 'name' | 'defaults'>
  overlay: Pick<Overlay, 'membership'>
}

/** A name that is this few letters from a member's is taken for a typing mistake, unless the site's owner wrote it. */
const MOST_TYPOS = 2

export function assertPlaceable(site: SiteNameComponents, spec: JobSpec): void {
  const { config } = site
  if (!spec.steps) assertHasSite(spec, config, 'spec')
  for (const step of Object.keys(spec.steps ?? {})) assertHasSite(specOfStep(spec, step), config, `spec.steps.${step}`)
  assertExactNames(site, excludedBy(spec), 'spec.placement.excludeSites')
  assertExactNames(site, Object.keys(spec.siteCaps ?? {}), 'spec.siteCaps')
}

/** The scheduler compares names exactly, so that to exclude HPC or hcp would keep nothing from hpc. */
export function assertExactNames(site: SiteNameComponents, names: string[], field: string): void {
  const members = [site.config.name, ...site.overlay.membership.roster.certificates.map(({ name }) => name)]
  const chosen = site.config.defaults.placement?.excludeSites ?? []
  for (const name of names.filter((typed) => !members.includes(typed))) {
    const typos = chosen.includes(name) ? 0 : Math.min(MOST_TYPOS, name.length - 1)
    const meant = nameOfMember(site, name) ?? closest(name.toLowerCase(), members)
    if (distance(meant.toLowerCase(), name.toLowerCase()) > typos) continue
    throw new InputError(`${field}: no site is named ${name}: write ${meant}`)
  }
}

/** Such a site may yet join, so its name is no error. */
export function remarksOnUnknownSites(site: SiteNameComponents, spec: JobSpec): string[] {
  const remarks = (names: string[], effect: string): string[] =>
    names
      .filter((name) => !nameOfMember(site, name))
      .slice(0, LIMITS.sitesNamed)
      .map((name) => `no site named ${name} is known here: if that is a slip, ${effect}`)
  return [
    ...remarks(Object.keys(spec.siteCaps ?? {}), 'its cap holds nothing back'),
    ...remarks(excludedBy(spec), 'the job may go to the site that it should avoid'),
  ]
}

/** For a job that is only checked. One that is submitted says so in its reason. */
export function remarksOnAwaitedSites(site: SiteNameComponents, { placement: { sites } }: JobSpec): string[] {
  const unknown = Array.isArray(sites) ? sites.filter((name) => !nameOfMember(site, name)) : []
  return unknown.map((name) => `no site named ${name} is known here, so no task would run there`)
}

function assertHasSite(
  { workdir, placement: { sites, excludeSites: except } }: JobSpec,
  { name: home, defaults }: SiteNameComponents['config'],
  field: string,
): void {
  const only = sites === 'any' ? undefined : sites
  if (workdir && !permits({ only, except }, home)) {
    throw new InputError(
      `${field}.workdir: a job that runs in place runs at its home, ${home}: allow that site, or use inputs`,
    )
  }
  const excluded = new Set(only && except)
  if (only?.every((name) => excluded.has(name))) {
    const fix = only.every((name) => defaults.placement.excludeSites?.includes(name))
      ? `, by defaults.placement in the site.yaml of ${home}: name another, or ask its owner`
      : ': name another, or exclude fewer'
    throw new InputError(`${field}.placement: every site that it names is also excluded${fix}`)
  }
  if (except && except.length > LIMITS.sitesNamed) {
    throw new InputError(
      `${field}.placement.excludeSites: the exclusions add up to more than ${LIMITS.sitesNamed}: name the sites to use instead`,
    )
  }
}

function excludedBy(spec: JobSpec): string[] {
  const parts = [spec, ...Object.values(spec.steps ?? {})]
  return [...new Set(parts.flatMap(({ placement }) => placement.excludeSites ?? []))]
}

/** As its certificate spells it, given the name in any case. */
function nameOfMember({ config, overlay }: SiteNameComponents, name: string): string | undefined {
  // A site that has yet to be admitted is not in its own roster.
  if (name.toLowerCase() === config.name.toLowerCase()) return config.name
  const { roster } = overlay.membership
  const holder = roster.holderOf(name)
  return holder && roster.certificateOf(holder)?.name
}
