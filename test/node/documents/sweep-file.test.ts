import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readSweepFile } from '../../../node/documents/sweep-file.ts'
import { scratchFile } from './scratch.ts'

function read(content, name = 'rows.csv') {
  const remarks = []
  return { rows: readSweepFile(scratchFile(name, content), (remark) => remarks.push(remark)), remarks }
}

const ROWS = [
  { id: '007', rate: '0,5' },
  { id: 'é€', rate: '' },
]

test.each([
  ['commas', 'id,rate\n007,"0,5"\né€,\n'],
  ['semicolons, a mark and CRLF', '\uFEFFid;rate\r\n007;0,5\r\né€;\r\n'],
  ['tabs in UTF-16', Buffer.from('\uFEFFid\trate\r\n007\t0,5\r\né€\t', 'utf16le')],
  ['a sep= line and CR', 'sep=|\rid|rate\r007|0,5\ré€|\r'],
  ['blank rows and columns', '\n;id;rate;;\n;;;;\n;007;0,5;;\n\n;é€;;;\n'],
  ['padding', 'id , rate\n007 , "0,5"\né€ , \n'],
])('reads %s', (_how, content) => {
  expect(read(content)).toEqual({ rows: ROWS, remarks: [] })
})

test.each([
  [Buffer.from('id;rate\n007;0,5\n\xe9\x80;', 'latin1'), /read as Windows-1252/],
  ['Survey of May;\n\nid;rate\n007;0,5\né€;', /skipped the title above the header on line 3/],
])('says what it guessed about %j', (content, remark) => {
  expect(read(content)).toEqual({ rows: ROWS, remarks: [expect.stringMatching(remark)] })
})

test('a row of units or totals is refused, and one that only has such a word is a task', () => {
  expect(() => read('a,b\n(kg),-\n1,2')).toThrow(/:2: .*units/)
  expect(() => read('a,b\n1,2\nTotal,2')).toThrow(/:3: .*totals/)
  expect(() => read('a,b\nx,2\ny,3\nSum,5')).toThrow(/:4: .*totals/)
  expect(read('how,n\nmean,2\nmax,2\nsum,2').rows).toHaveLength(3)
})

test('a single column is split by nothing but its own delimiter', () => {
  expect(read('a\nx;y\n').rows).toEqual([{ a: 'x;y' }])
  expect(read('a\n0,5\n', 'rows.tsv').rows).toEqual([{ a: '0,5' }])
})

test.each([
  ['', /:1: the file is empty/],
  ['a,b\n', /only a header/],
  ['1,2\n3,4', /:1: column 1: "1" cannot name a parameter/],
  ['a,learning rate\n1,2', /column 2: "learning rate" cannot name/],
  ['a,A\n1,2', /column 2: "A" is also the name of column 1/],
  ['a,index\n1,2', /"index" is reserved/],
  ['a,b\n"x\ny",2\n\n3', /:5: the row has 1 of 2 values/],
  ['a,b\n1,2,3', /:2: column 3: "3" has no name/],
  ['name\nx\nSmith,John\ny,z', /:3: column 2: "John" has no name/],
  ['a,b\n1,2\n3,"4\n5,6', /:3: a quote in this row/],
  ['a,b\n1,2\na,b\n3,4', /:3: the header appears again/],
])('refuses %j', (content, message) => {
  expect(() => read(content)).toThrow(message)
})

test('quoted values come back exactly', () => {
  const value = fc.string({ unit: fc.constantFrom(...'x0,;\t|" \né') })
  const property = fc.property(
    fc.array(value, { minLength: 1 }),
    fc.constantFrom(',', ';', '\t'),
    (values, between) => {
      const lines = values.map((text, at) => `${at}${between}"${text.replaceAll('"', '""')}"`)
      expect(read([`a${between}b`, ...lines].join('\r\n')).rows.map((row) => row.b)).toEqual(values)
    },
  )
  fc.assert(property, { seed: 1 })
})
