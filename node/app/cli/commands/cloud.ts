/** `peerbatch cloud` */
import { type Command, Option } from 'commander'
import { counted } from '../../../../protocols/units.ts'
import { money } from '../../wording/text.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { dollars, nonEmpty } from '../flag-values.ts'
import { localTime, print, printJson, table } from '../output.ts'
import { clientCommand, clientGroup, declare, folderCommand } from './command.ts'

export function declareCloud(program: Command): void {
  const cloud = clientGroup(program, 'cloud', "see and control the site's instances", 'status --dir lab')
  clientCommand(cloud, 'status', "list the instances, and this month's spending").action(status)
  clientCommand(cloud, 'stop', 'terminate every instance, and launch none until resume').action(stop)
  clientCommand(cloud, 'resume', 'allow launches again', '--dir lab', '--dir lab --spent 31.50')
    .option('--spent <usd>', 'what this month has cost so far, if a restore has lost some of it', dollars)
    .action(resume)

  const network = declare(cloud, 'network', 'make or remove the private network and its VPN', 'up --dir lab')
  folderCommand(
    network,
    'up',
    "make the VPC and VPN, and write the site's strongSwan configuration",
    '--dir lab --public-ip 203.0.113.7 --local-cidr 192.168.1.0/24',
  )
    .option('--public-ip <address>', "the public address of the site's end of the VPN", nonEmpty)
    .option('--local-cidr <range>', "the site's addresses that instances may reach", nonEmpty)
    .option('--vpc-cidr <range>', "the VPC's addresses", nonEmpty)
    .action(async (options) => (await import('../actions/cloud-setup.ts')).up(options))
  folderCommand(network, 'down', 'remove all that `up` made').action(async (options) =>
    (await import('../actions/cloud-setup.ts')).down(options),
  )

  const image = declare(cloud, 'image', 'make or remove an image that boots ready to work', 'build --dir lab')
  folderCommand(image, 'build', 'make the image, on an instance rented for the purpose', '--dir lab --arch arm64')
    .addOption(new Option('--arch <arch>', 'its architecture').choices(['x64', 'arm64']))
    .action(async (options) => (await import('../actions/cloud-setup.ts')).build(options))
  folderCommand(image, 'remove', "remove the site's images").action(async (options) =>
    (await import('../actions/cloud-setup.ts')).remove(options),
  )
}

async function status(options: ClientOptions): Promise<void> {
  const cloud = await connect(options).call('cloud.status', {})
  if (options.json) return printJson(cloud)
  const facts = [
    ['spent', `${money(cloud.spentUsd)} of ${money(cloud.monthlyBudgetUsd)} this month`],
    ['committed', money(cloud.committedUsd)],
    ...(cloud.paused ? [['paused', cloud.paused]] : []),
  ]
  const header = ['INSTANCE', 'TYPE', 'MARKET', 'STATE', 'JOB', 'COST', 'LAUNCHED', 'ENDED', 'FAILURE']
  const rows = cloud.instances.map(({ id, type, market, state, jobId, costUsd, launchedAt, endedAt, failure }) => {
    const times = [localTime(launchedAt), endedAt && localTime(endedAt)]
    return [id, type, market, state, jobId, money(costUsd), ...times, failure]
  })
  print(`${table(facts)}\n\n${rows.length > 0 ? table([header, ...rows]) : 'no instances'}`)
}

async function stop(options: ClientOptions): Promise<void> {
  const client = connect(options)
  const result = await client.call('cloud.stop', {})
  if (options.json) return printJson(result)
  const { paused } = await client.call('cloud.status', {})
  print([`terminating ${counted(result.terminating, 'instance')}`, paused].filter(Boolean).join('; '))
}

async function resume(options: ClientOptions & { spent?: number }): Promise<void> {
  const client = connect(options)
  const result = await client.call('cloud.resume', { spentUsd: options.spent })
  if (options.json) return printJson(result)
  const { paused } = await client.call('cloud.status', {})
  print(paused ? `still nothing can be launched: ${paused}` : 'instances may be launched again')
}
