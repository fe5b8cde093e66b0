import { symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { parseSeeds, parseSites } from '../../../../testnet/simulator/trace/options.ts'
import { checkOutputFile } from '../../../../testnet/simulator/trace/output-file.ts'
import { saveLog } from '../../traces/logs.ts'

test('sites are counts times sizes, lists, or both', () => {
  expect(['3x8', '100,64,32', '2X100, 64'].map(parseSites)).toEqual([
    [8, 8, 8],
    [100, 64, 32],
    [100, 100, 64],
  ])
})

test.each(['', '0', '0x4', '4x0', '-4', '4,', 'x4', '2x2x2', '1.5', '1e3'])('--sites "%s" is refused', (text) => {
  expect(() => parseSites(text)).toThrow('12x100')
})

test.each(['99999999999999999999x4', '600x4,600x4', '99999999999'])('--sites %s is too large', (text) => {
  expect(() => parseSites(text)).toThrow('at most')
})

test('seeds are ranges or lists, and few', () => {
  expect(parseSeeds('9,1-3')).toEqual([1, 2, 3, 9])
  for (const text of ['', '5-1', '1,1', '1-5%2', '1-99999999999']) expect(() => parseSeeds(text)).toThrow('1-5')
})

test('an output file needs a folder, and is never the log', () => {
  const log = saveLog('')
  const dir = dirname(log)
  symlinkSync(log, join(dir, 'link'))
  const check = (path: string) => () => checkOutputFile('--html', path, log)
  expect(check(join(dir, 'new.html'))).not.toThrow()
  expect(check(join(dir, 'link'))).toThrow('the log itself')
  expect(check(dir)).toThrow('this is a folder')
  expect(check(join(dir, 'missing', 'new.html'))).toThrow('there is no folder')
  expect(check(join(log, 'new.html'))).toThrow('there is no folder')
})
