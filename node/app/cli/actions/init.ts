/** `peerbatch init`: makes a site that founds a federation, or joins one. */
import { isLoopback } from '../../../../protocols/loopback.ts'
import { advertisedAddresses, formatAddress } from '../../../base/addresses.ts'
import { InputError } from '../../../base/errors.ts'
import { quoteIfNeeded } from '../../../base/shell-words.ts'
import { reportIsolation } from '../../../execution/probe/report.ts'
import { detectRunner } from '../../../runners/batch/detection.ts'
import { type CreatedSite, type CreateSiteOptions, createSite } from '../../setup/create-site.ts'
import { note, print, printJson } from '../output.ts'

interface InitOptions extends Pick<CreateSiteOptions, 'dir' | 'name' | 'join' | 'isolation' | 'listen' | 'rpc'> {
  runner?: string
  lend?: string
  outboundOnly?: boolean
  json?: boolean
}

export async function run(options: InitOptions): Promise<void> {
  const { dir, name, runner = 'local' } = options
  const lend = readLend(options.lend)
  const batch = await detectRunner(runner)
  const site = await createSite({ ...options, batch, lend, listen: options.outboundOnly ? 'none' : options.listen })

  const { folder, config, id, federation, standing } = site
  const listen = config.listen === 'none' ? 'none' : formatAddress(config.listen)
  const url = `${isLoopback(config.rpc.listen.host) ? 'http' : 'https'}://${formatAddress(config.rpc.listen)}`
  const did = { founder: 'founded a federation', member: 'joined the federation', pending: 'has yet to join' }[standing]
  if (options.json) printJson({ name, dir: folder.root, id, federation, standing, listen, url })
  else print(`Site ${name} ${did}.\n  config  ${folder.config}\n  listen  ${listen}\n  rpc     ${url}`)
  if (batch) {
    note(batch.finding)
    note('`peerbatch doctor` runs a test job, which shows whether compute hosts share this folder.')
  }
  note(hints(site, dir).join('\n'))
}

function readLend(text: string | undefined): 'all' | number | undefined {
  if (text === undefined || text === 'all') return text
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text)
  throw new InputError(
    `--lend: expected "all" or a number of CPUs above 0, not "${text}"; leave it out to lend nothing`,
  )
}

function hints({ config, isolation, standing, unreachable }: CreatedSite, dir: string): string[] {
  const lines: string[] = []
  if (standing === 'pending') {
    lines.push(
      `The inviting site cannot be reached (${unreachable}).`,
      'The invite is kept: once started, the node tries until it is admitted.',
    )
  }
  if (standing === 'founder' && advertisedAddresses(config).length === 0) {
    lines.push('No other site can join until `listen` is set in site.yaml.')
  }
  if (config.guests.sites === 'none') lines.push('This site lends nothing; `guests` in site.yaml changes that.')
  for (const { message } of isolation ? reportIsolation(config, isolation) : []) lines.push(`Isolation: ${message}.`)
  lines.push(`Start it with: peerbatch start --dir ${quoteIfNeeded(dir)}`)
  return lines
}
