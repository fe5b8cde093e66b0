import { parse } from 'csv-parse/sync'
import { expect, test, vi } from 'vitest'
import { scriptedNode } from '../client/scripted-node.ts'
import { peerbatch } from './in-process.ts'

test('names that a guest chose stay text in a spreadsheet', async () => {
  const users = ['ada', 'Zoë, "Z"', '=1+1', ' @x', '-1', '007', 'a;=1', 'a\n=1']
  const usage = users.map((user) => ({ kind: 'lent', site: 'hpc', user, cpuHours: 1e-7, gpuHours: 0, attempts: 1 }))
  const node = await scriptedNode({ 'site.usage': () => ({ usage }) })
  const rows = parse((await peerbatch('.', 'usage', '--csv', ...node.flags)).stdout, { columns: true })
  expect(rows.map((row) => row.user)).toEqual(['ada', 'Zoë, "Z"', "'=1+1", "' @x", "'-1", "'007", "a;'=1", 'a\\n=1'])
})

test('a period is given by the calendar or by how long ago', async () => {
  const handler = vi.fn(() => ({ usage: [] }))
  const node = await scriptedNode({ 'site.usage': handler })
  const since = async (text: string) => {
    const { status } = await peerbatch('.', 'usage', '--since', text, ...node.flags)
    return status === 0 ? Date.parse(handler.mock.lastCall[0].since) : `exit ${status}`
  }
  expect(await since('2027-03')).toBe(new Date(2027, 2).getTime())
  expect(await since('2027-03-15 18:30')).toBe(new Date(2027, 2, 15, 18, 30).getTime())
  expect(await since('2027-03-15T18:30+01:00')).toBe(Date.UTC(2027, 2, 15, 17, 30))
  expect(Math.round((Date.now() - (await since('30d'))) / 86_400_000)).toBe(30)
  for (const text of ['2027-02-30', '2027-13', '2027', '03/04/2027']) expect(await since(text)).toBe('exit 2')
})
