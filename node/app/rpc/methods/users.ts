/** user.add, user.list, user.update, user.token and user.remove. */

import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { User } from '../../../../protocols/rpc/users.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import type { Isolation } from '../../../execution/probe/probe.ts'
import type { Clock } from '../../../site/clock.ts'
import type { Driver } from '../../../site/driver.ts'
import type { Storage } from '../../../site/storage.ts'
import { hasExpired, newToken, type UserRecord } from '../../../store/users.ts'
import { NotFoundError } from '../../service/errors.ts'
import { isoTime } from '../../service/lookup.ts'
import type { Handlers } from '../json-rpc.ts'

export interface UserComponents {
  config: SiteConfig
  driver: Pick<Driver, 'flush' | 'commit' | 'isStalled'>
  storage: Pick<Storage, 'users' | 'write'>
  isolation: Isolation
  clock: Clock
}

/** A directory service that is down must not hold the call for ever. */
const LOOKUP_MS = 10_000

export function userHandlers(site: UserComponents) {
  return {
    'user.add': (params) => addUser(site, params),
    'user.list': () => ({ users: site.storage.users.all().map(present) }),
    'user.update': (params) => updateUser(site, params),
    'user.token': ({ name }) => replaceToken(site, name),
    'user.remove': ({ name }) => removeUser(site, name),
  } satisfies Partial<Handlers>
}

async function addUser(site: UserComponents, params: CheckedParams<'user.add'>): Promise<Result<'user.add'>> {
  const { name, account, budgetUsd } = params
  const { config, clock, storage } = site
  assertNotOwner(name)
  const remarks = [...(await checkAccount(site, account)), ...remarksOnBudget(site, budgetUsd)]
  if (storage.users.named(name)) {
    throw new ActionError(
      `${config.name} already has a user ${name}: \`peerbatch user token ${name}\` replaces their token`,
    )
  }
  if (storage.users.count >= LIMITS.usersPerSite) {
    throw new ActionError(`a site has at most ${LIMITS.usersPerSite} users: remove one first`)
  }
  remarks.push(...remarksOnIsolation(site))
  const { token, tokenSha256 } = newToken()
  const user = save(site, withRights({ name, tokenSha256, budgetUsd, addedMs: clock.nowMs() }, params))
  return { ...user, token, remarks }
}

async function updateUser(site: UserComponents, params: CheckedParams<'user.update'>): Promise<Result<'user.update'>> {
  const { name, account, budgetUsd } = params
  if (Object.entries(params).every(([key, value]) => key === 'name' || value === undefined)) {
    throw new InputError('nothing to change: give account, budgetUsd, projects, maxCpus, readOnly or expiresInSeconds')
  }
  const remarks = [...(await checkAccount(site, account)), ...remarksOnBudget(site, budgetUsd)]
  const user = save(site, withRights(userNamed(site, name), params))
  // Their jobs may have been waiting for a higher cap, which the core reads at the end of a turn.
  site.driver.flush()
  return { ...user, remarks }
}

function withRights(before: UserRecord, rights: CheckedParams<'user.update'>): UserRecord {
  const { account, budgetUsd, projects, maxCpus, readOnly, expiresInSeconds } = rights
  const user = { ...before }
  if (account !== undefined) user.account = account ?? undefined
  if (budgetUsd !== undefined) user.budgetUsd = budgetUsd
  if (projects !== undefined) user.projects = [...new Set(projects)]
  if (maxCpus !== undefined) user.maxCpus = maxCpus ?? undefined
  if (readOnly !== undefined) user.readOnly = readOnly
  if (expiresInSeconds !== undefined)
    user.expiresMs = expiresInSeconds ? Date.now() + 1000 * expiresInSeconds : undefined
  return user
}

function replaceToken(site: UserComponents, name: string): Result<'user.token'> {
  const { token, tokenSha256 } = newToken()
  const user = userNamed(site, name)
  save(site, { ...user, tokenSha256 })
  const expired = `${name}'s access has expired, so it works only after \`peerbatch user update ${name} --expires TIME\``
  return { token, remarks: hasExpired(user) ? [expired] : [] }
}

/** Nothing is awaited between the cancels and the removal, so no job of theirs can slip in. */
async function removeUser(site: UserComponents, name: string): Promise<Result<'user.remove'>> {
  const { driver, storage } = site
  userNamed(site, name)
  const jobs = storage.users.unfinishedJobs(name)
  const cancelled = Promise.all(jobs.map((job) => driver.commit({ type: 'cancel', job })))
  driver.flush()
  if (jobs.length === 0 || !driver.isStalled) storage.write(() => storage.users.remove(name), { emergency: true })
  await cancelled
  return { name, cancelledJobs: jobs.length }
}

function save({ storage }: UserComponents, user: UserRecord): User {
  storage.write(() => storage.users.save(user))
  return present(user)
}

function present(user: UserRecord): User {
  const { name, account = null, budgetUsd, projects = [], maxCpus = null, readOnly = false, expiresMs, addedMs } = user
  const times = { expiresAt: isoTime(expiresMs), addedAt: isoTime(addedMs) }
  return { name, account, budgetUsd, projects, maxCpus, readOnly, ...times }
}

function userNamed({ config, storage }: UserComponents, name: string): UserRecord {
  assertNotOwner(name)
  const user = storage.users.named(name)
  if (user) return user
  throw new NotFoundError(`${config.name} has no user ${name}: \`peerbatch user list\` lists them`)
}

function assertNotOwner(name: string): void {
  if (name.toLowerCase() !== OWNER) return
  throw new InputError(`"${name}" stands for whoever holds the file "token" in the site's folder: name another user`)
}

/** Refuses an account that would give the user the site. Returns remarks. */
async function checkAccount({ config }: UserComponents, account: string | null | undefined): Promise<string[]> {
  if (!account) return []
  const uid = await promisify(execFile)('id', ['-u', account], { timeout: LOOKUP_MS }).then(
    ({ stdout }) => Number(stdout),
    () => undefined,
  )
  if (uid === undefined) return [`the node's machine knows no account ${account}: make it before the user runs tasks`]
  if (uid === 0) throw new InputError(`account: ${account} has root's rights, which no user's task gets: name another`)
  if (uid === process.getuid?.() && config.isolation.kind !== 'none') {
    throw new InputError(`account: the node runs as ${account}, which can read its keys: name another account`)
  }
  if (process.getuid?.() === 0 || !hasLocalRunner(config)) return []
  return [`only a node that is root can run tasks as ${account} on its own machine, so the account has no effect there`]
}

function remarksOnIsolation({ config, isolation }: UserComponents): string[] {
  if (config.isolation.kind === 'none') {
    return ["with `isolation: none`, tasks run under the node's own account, and can read the owner's token"]
  }
  if (!isolation.trouble || !hasLocalRunner(config)) return []
  return ["the node's machine cannot isolate tasks, so it will run none of this user's: `peerbatch doctor` says why"]
}

function hasLocalRunner({ runners }: SiteConfig): boolean {
  return runners.some(({ kind }) => kind === 'local')
}

function remarksOnBudget({ config: { name, cloud } }: UserComponents, budgetUsd: number | undefined): string[] {
  if (!budgetUsd) return []
  if (!cloud) return [`the budget will not be used: ${name} has no cloud in its site.yaml`]
  if (budgetUsd <= cloud.monthlyBudgetUsd) return []
  return [`all users together spend no more than cloud.monthlyBudgetUsd, which is ${cloud.monthlyBudgetUsd}`]
}
