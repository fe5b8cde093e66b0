/** `peerbatch cloud status`, `stop` and `resume` */
import { counted } from '../../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, money, print, printJson, table } from '../output.ts'

export async function status(options: ClientOptions): Promise<void> {
  const cloud = await connect(options).call('cloud.status', {})
  if (options.json) return printJson(cloud)
  const facts = [
    ['spent', `${money(cloud.spentUsd)} of ${money(cloud.monthlyBudgetUsd)} this month`],
    ['committed', money(cloud.committedUsd)],
    ...(cloud.paused ? [['paused', cloud.paused]] : []),
  ]
  const header = ['INSTANCE', 'TYPE', 'MARKET', 'STATE', 'JOB', 'COST', 'LAUNCHED', 'ENDED']
  const rows = cloud.instances.map(({ id, type, market, state, jobId, costUsd, launchedAt, endedAt }) => {
    return [id, type, market, state, jobId, money(costUsd), localTime(launchedAt), endedAt && localTime(endedAt)]
  })
  print(`${table(facts)}\n\n${rows.length > 0 ? table([header, ...rows]) : 'no instances'}`)
}

export async function stop(options: ClientOptions): Promise<void> {
  const client = connect(options)
  const result = await client.call('cloud.stop', {})
  if (options.json) return printJson(result)
  const { paused } = await client.call('cloud.status', {})
  print([`terminating ${counted(result.terminating, 'instance')}`, paused].filter(Boolean).join('; '))
}

export async function resume(options: ClientOptions & { spent?: number }): Promise<void> {
  const client = connect(options)
  const result = await client.call('cloud.resume', { spentUsd: options.spent })
  if (options.json) return printJson(result)
  const { paused } = await client.call('cloud.status', {})
  print(paused ? `still nothing can be launched: ${paused}` : 'instances may be launched again')
}
