/** The commands with which the owner controls lending: `drain`, `resume`, `guests` and `jobs --guests`. */
import type { Command } from 'commander'
import type { Params, Result } from '../../../../protocols/rpc.ts'
import { counted } from '../../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { guestParty } from '../flag-values.ts'
import { localTime, note, print, printJson, table } from '../output.ts'
import { clientCommand, clientGroup } from './command.ts'

const PARTY = 'a site, or one of its users as SITE/USER'

export function declareLending(program: Command): void {
  clientCommand(program, 'drain', 'stop lending, and let running guests finish', '--dir lab', '--dir lab --now')
    .option('--now', 'send running guests home too')
    .option('--all', "start none of the site's own tasks either; with --now, end those that run")
    .action(drain)
  clientCommand(program, 'resume', 'lend again after a drain').action(resume)

  const guests = clientGroup(program, 'guests', "stop or shut out other sites' work", 'bar hpc/ada --dir lab')
  clientCommand(guests, 'stop', "end a guest job's tasks here, and take no more of them", 'JOB --dir lab')
    .argument('<job>', 'a job id, as `jobs --guests` prints it')
    .action(stop)
  clientCommand(guests, 'bar', 'take no tasks of a site or a user, and let running ones finish', 'hpc/ada --dir lab')
    .argument('<site[/user]>', PARTY, guestParty)
    .option('--now', 'send running tasks home too')
    .action(bar)
  clientCommand(guests, 'allow', 'lift the bars on a site or a user', 'hpc --dir lab')
    .argument('<site[/user]>', PARTY, guestParty)
    .action(allow)
}

async function drain(options: ClientOptions & { now?: boolean; all?: boolean }): Promise<void> {
  const found = await connect(options).call('site.drain', { now: options.now, all: options.all })
  if (options.json) return printJson(found)
  print(`${options.all ? 'starting' : 'lending'} nothing until \`peerbatch resume\``)
  printDepartures(found, options)
}

function printDepartures({ queued, running }: Result<'site.drain'>, { now }: { now?: boolean }): void {
  const [leaving, staying] = now ? [queued + running, 0] : [queued, running]
  if (leaving > 0) print(`sending home ${counted(leaving, 'guest task')}`)
  if (staying > 0)
    print(
      `${counted(staying, 'guest task')} may finish first, or move with a checkpoint: see \`peerbatch jobs --guests\``,
    )
}

async function resume(options: ClientOptions): Promise<void> {
  const result = await connect(options).call('site.resume', {})
  if (options.json) printJson(result)
  else
    print(result.lends ? 'lending again' : 'no longer drained, but the site lends to nobody: see `guests` in site.yaml')
}

interface Party {
  site: string
  user?: string | null
}

const nameOf = ({ site, user }: Party): string => (user ? `${site}/${user}` : site)

export async function listGuests(options: ClientOptions): Promise<void> {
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

async function stop(jobId: string, options: ClientOptions): Promise<void> {
  const found = await connect(options).call('guest.stop', { guestJobId: jobId })
  if (options.json) return printJson(found)
  print(`taking no more tasks of ${jobId}`)
  printDepartures(found, { now: true })
}

async function bar(party: Params<'guest.allow'>, options: ClientOptions & { now?: boolean }): Promise<void> {
  const found = await connect(options).call('guest.bar', { ...party, now: options.now })
  if (options.json) return printJson(found)
  print(`taking no tasks of ${nameOf(party)} until \`peerbatch guests allow ${nameOf(party)}\``)
  printDepartures(found, options)
}

async function allow(party: Params<'guest.allow'>, options: ClientOptions): Promise<void> {
  const result = await connect(options).call('guest.allow', party)
  if (options.json) printJson(result)
  else print(`${nameOf(party)} ${result.lifted > 0 ? 'is no longer' : 'was not'} barred`)
}
