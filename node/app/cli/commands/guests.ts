/** `peerbatch jobs --guests`, and `peerbatch guests stop`, `bar` and `allow` */
import type { Params } from '../../../../protocols/rpc.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, note, print, printJson, table } from '../output.ts'
import { printDepartures } from './lending.ts'

interface Party {
  site: string
  user?: string | null
}

const nameOf = ({ site, user }: Party): string => (user ? `${site}/${user}` : site)

export async function run(options: ClientOptions): Promise<void> {
  const { jobs, barred } = await connect(options).call('guest.list', {})
  if (options.json) return printJson({ jobs, barred })
  if (barred.length > 0) note(`barred: ${barred.map(nameOf).join(', ')}`)
  if (jobs.length === 0) return note('no guests')
  const rows = jobs.map((job) => [
    ...[job.jobId, job.site, job.user, job.queued, job.running, job.cpus, job.gpus],
    ...[localTime(job.acceptedAt), job.program],
  ])
  print(table([['JOB', 'SITE', 'USER', 'QUEUED', 'RUNNING', 'CPUS', 'GPUS', 'ACCEPTED', 'PROGRAM'], ...rows]))
}

export async function stop(jobId: string, options: ClientOptions): Promise<void> {
  const found = await connect(options).call('guest.stop', { guestJobId: jobId })
  if (options.json) return printJson(found)
  print(`taking no more tasks of ${jobId}`)
  printDepartures(found, { now: true })
}

export async function bar(party: Params<'guest.allow'>, options: ClientOptions & { now?: boolean }): Promise<void> {
  const found = await connect(options).call('guest.bar', { ...party, now: options.now })
  if (options.json) return printJson(found)
  print(`taking no tasks of ${nameOf(party)} until \`peerbatch guests allow ${nameOf(party)}\``)
  printDepartures(found, options)
}

export async function allow(party: Params<'guest.allow'>, options: ClientOptions): Promise<void> {
  const result = await connect(options).call('guest.allow', party)
  if (options.json) printJson(result)
  else print(`${nameOf(party)} ${result.lifted > 0 ? 'is no longer' : 'was not'} barred`)
}
