import { writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { InputError } from '../../../node/base/errors.ts'
import { MAX_LINE_LENGTH } from '../../../testnet/traces/lines.ts'
import { readSwf } from '../../../testnet/traces/swf.ts'
import { row, saveLog } from './logs.ts'

const read = (content: string | Buffer | string[], sites = [8, 4]) => readSwf(saveLog(content), sites)

describe('the rules', () => {
  test('CPUs are the requested, else the allocated; a job runs for the lesser of run time and limit', async () => {
    const { jobs } = await read([
      row({ id: 1, used: 2, cpus: 3, run: 500, limit: 60 }),
      row({ id: 2, used: 2, cpus: 0, run: 500 }),
      row({ id: 3, cpus: 1.5, run: 0.0001, limit: 60.12345 }),
    ])
    expect(jobs).toEqual([
      { id: 1, home: 0, cpus: 3, submitSeconds: 0, runSeconds: 60, limitSeconds: 60, user: 7, program: 9 },
      expect.objectContaining({ cpus: 2, runSeconds: 500, limitSeconds: 500 }),
      expect.objectContaining({ cpus: 2, runSeconds: 0.001, limitSeconds: 60.123 }),
    ])
  })

  test('skipped rows are counted by cause, and a job may be wider than its home', async () => {
    const unusable = [{ run: 0 }, { run: -1, used: -1 }, { used: 0 }, { submit: -1 }, { cpus: 9 }]
    const { jobs, skipped } = await read([...unusable.map(row), row({ cpus: 8, home: 2 })])
    expect(skipped).toEqual({ noRunTime: 2, noCpus: 1, noSubmitTime: 1, tooWide: 1 })
    expect(jobs).toMatchObject([{ cpus: 8, home: 1 }])
  })

  test('homes wrap around, or go round the kept jobs in sorted order', async () => {
    const rows = [
      { id: 5, submit: 30 },
      { id: 4, submit: 20, home: 7 },
      { id: 3, submit: 10, home: 0 },
      { id: 2, submit: 10 },
      { id: 1, submit: 0, run: -1 },
    ]
    const { jobs } = await read(rows.map(row), [4, 4, 4])
    expect(jobs.map(({ id, home }) => `${id} at ${home}`)).toEqual(['2 at 0', '3 at 1', '4 at 0', '5 at 0'])
  })

  test('rows with the same id are separate jobs, and Unix times stay as they are', async () => {
    const { jobs } = await read([row({ submit: 1_700_000_000.5, run: 2 }), row({ submit: 1_700_000_000.5, run: 1 })])
    expect(jobs).toMatchObject([{ submitSeconds: 1_700_000_000.5, runSeconds: 2 }, { runSeconds: 1 }])
  })

  test('a log may leave off the columns that it does not use', async () => {
    const { jobs } = await read(['1 0 -1 50 2', row({ id: 2, cpus: 3, limit: 200 }), '3 0 -1 50 2 -1 -1 4 60'])
    expect(jobs.map(({ cpus, limitSeconds }) => [cpus, limitSeconds])).toEqual([
      [2, 50],
      [3, 200],
      [4, 60],
    ])
  })

  test('the order of the rows never matters', async () => {
    const path = saveLog('')
    const jobsOf = async (rows: string[]) => {
      writeFileSync(path, rows.join('\n'))
      return (await readSwf(path, [4, 4, 4])).jobs
    }
    const job = fc.record({ id: fc.nat(99), submit: fc.nat(5), home: fc.integer({ min: -1, max: 5 }) })
    const logs = fc.uniqueArray(job, { minLength: 1, selector: ({ id }) => id }).map((jobs) => jobs.map(row))
    const property = fc.asyncProperty(logs, async (rows) => {
      expect(await jobsOf(rows.toSorted())).toEqual(await jobsOf(rows))
    })
    await fc.assert(property, { seed: 1, numRuns: 30 })
  })
})

describe('a log reads the same', () => {
  const rows = [row({ id: 1, cpus: 2, limit: 1200, home: 2 }), row({ id: 2, submit: 15, run: 30.5 })]
  const plain = `${rows.join('\n')}\n`
  const titles = 'Job Submit Wait Run Procs'

  test.each<[string, string | Buffer]>([
    ['as gzip, whatever its name', gzipSync(plain)],
    ['as joined gzip files', Buffer.concat(rows.map((line) => gzipSync(`${line}\n`)))],
    ['with a byte-order mark', `\uFEFF${plain}`],
    ['in UTF-16', Buffer.from(`\uFEFF${plain}`, 'utf16le')],
    ['in big-endian UTF-16 with no mark', Buffer.from(plain, 'utf16le').swap16()],
    ['with a Latin-1 comment', Buffer.from(`; Malm\xf6\n${plain}`, 'latin1')],
    ['with CRLF', plain.replaceAll('\n', '\r\n')],
    ['with CR', plain.replaceAll('\n', '\r')],
    ['with no last line ending', plain.trimEnd()],
    ['with tabs and indents', plain.replaceAll(' ', '\t').replace(/^/gm, '  ')],
    ['with comments anywhere', `; a\n\n${rows[0]} ; b\n  ; c\n${rows[1]};e`],
    ['with exponents and decimals', plain.replace('1200', '1.2E+3').replaceAll('-1', '-1.00')],
    ['with extra columns', plain.replaceAll('\n', ' 19 box-a\n')],
    ['with column titles, even repeated', `${titles}\n${rows[0]}\n${titles}\n${rows[1]}\n`],
    ['with a Ctrl-Z', `${plain.trimEnd()}\x1a`],
    ['with zeros as padding', `${plain}\0\0\0\0`],
  ])('%s', async (_, content) => {
    const expected = await read(plain)
    expect(expected.jobs).toHaveLength(2)
    expect(await read(content)).toEqual(expected)
  })
})

test('users, groups, programs and queues may have names, which stay apart from numbers', async () => {
  const named = (user: string, program: string) =>
    `1 0 -1 100 1 -1 -1 1 100 -1 1 ${user} physics ${program} q_2h 1 -1 -1`
  const rows = [named('user_A', 'blast'), named('user_B', 'blast'), named('user_A', '3'), named('0x10', '3')]
  const { jobs } = await read([...rows, named('16', '3'), named('0', '3'), named('-1', '3')])
  const firstAlike = (key: 'user' | 'program') => jobs.map((job) => jobs.findIndex((other) => other[key] === job[key]))
  expect(firstAlike('user')).toEqual([0, 1, 0, 3, 4, 5, 6])
  expect(firstAlike('program')).toEqual([0, 0, 2, 2, 2, 2, 2])
})

describe('a refusal names the line and the fix', () => {
  const good = row({ cpus: 1, limit: 100, home: 1 })
  const packed = gzipSync(Array.from({ length: 5_000 }, (_, id) => row({ id })).join('\n'))

  test.each<[string, string | Buffer | string[], RegExp]>([
    ['a word', ['; a', good, good.replace('100', 'NA')], /:3: field 4 \(run time\) is "NA".*write a number/],
    ['a word in the first row', [good.replace('1', 'one')], /:1: field 1 \(job number\) is "one"/],
    ['a name with a space', [good, good.replace(' 7 ', ' Ada King ')], /:2: field 12 \(user\) .*as one word/],
    ['a quoted name with a space', [good.replace(' 7 ', ' "Ada King" ')], /:1: field 12 \(user\) .*as one word/],
    ['a name for the home', [good.replace(/ \S+ -1 -1$/, ' lab -1 -1')], /:1: field 16/],
    ['hexadecimal', [good.replace('100', '0x10')], /:1: field 4 .* not a number/],
    ['an infinite number', [good.replace('100', '1e999')], /:1: field 4 .* not a number/],
    ['a decimal comma', [good.replace('100', '100,5')], /:1: .*as in 1234\.5/],
    ['commas', [good.replaceAll(' ', ',')], /:1: .*with spaces or tabs/],
    ['semicolons', [good.replaceAll(' ', ';')], /:1: .*a semicolon starts a comment/],
    ['an empty cell', [good.replace('-1', '').replaceAll(' ', '\t')], /:1: field 3 \(wait time\) is empty/],
    ['spaced thousands', [good.replaceAll(' ', '\t').replace('100', '1 000')], /:1: field 4 .*without spaces/],
    ["a spreadsheet's error", [good, good.replace('1', '#N/A')], /:2: field 1 .*"#N\/A"/],
    ['too few fields', ['1 0 -1 100'], /:1: this row has 4 fields and lacks field 5/],
    ['a row that was cut', [good, good.slice(0, 30)], /:2: .*lacks field 16 \(partition\): complete it/],
    ['milliseconds', [row({ submit: 1.7e12 })], /:1: field 2 .*give times in seconds/],
    ['half a partition', [row({ home: 1.5 })], /:1: field 16/],
    ['a truncated gzip', packed.subarray(0, packed.length / 2), /:\d+: the gzip data is cut short.*again/],
    ['a damaged gzip', Buffer.concat([packed.subarray(0, -8), Buffer.alloc(8)]), /:\d+: the gzip data is damaged/],
    ['a zip archive', Buffer.from('PK\x03\x04\x14\0\0\0'), /:1: this is not text.*unpack/],
    ['endless zeros', Buffer.alloc(4 * MAX_LINE_LENGTH), /:1: this is not text/],
    ['a very long line', `${good}\n${'1 '.repeat(MAX_LINE_LENGTH)}`, /:2: this line is longer than/],
    ['an empty file', '', /:1: the file ends without a job/],
    ['only comments', ['; a', '; b'], /:2: the file ends without a job/],
    ['only wide jobs', [row({ cpus: 9 })], /:1: .*\(1 wider than every site\): give larger --sites/],
    ['only cancelled jobs', [row({ run: -1 })], /:1: .*a run time in field 4/],
  ])('%s', async (_, content, message) => {
    const error = await read(content).catch((error) => error)
    expect(error).toBeInstanceOf(InputError)
    expect(error.message).toMatch(new RegExp(`log\\.swf${message.source}`))
  })

  test('a CRLF that two chunks share ends one line', async () => {
    const comment = ';'.repeat(65_535)
    await expect(read(`${comment}\r\n${good}\r\n1 2\r\n`)).rejects.toThrow(/:3: this row has 2 fields/)
  })

  test('a missing file, or a folder', async () => {
    const path = saveLog('')
    await expect(readSwf(`${path}.gz`, [1])).rejects.toThrow('log.swf.gz: no such file')
    await expect(readSwf(dirname(path), [1])).rejects.toThrow('this is a folder')
  })
})
