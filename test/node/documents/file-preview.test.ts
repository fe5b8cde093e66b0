import fc from 'fast-check'
import { expect, test } from 'vitest'
import { previewOf } from '../../../node/documents/file-preview.ts'

const preview = (name, content, isCut = false) => previewOf(name, Buffer.from(content), isCut)
const TABLE = {
  header: ['größe', 'loss'],
  rows: [
    ['a', '0,5'],
    ['b', '1,5'],
  ],
}

test.each([
  ['commas', 'größe,loss\na,"0,5"\nb,"1,5"\n'],
  ['semicolons and decimal commas', 'größe;loss\na;0,5\nb;1,5'],
  ['a byte-order mark and CRLF', '\uFEFFgröße;loss\r\na;0,5\r\nb;1,5\r\n\r\n'],
  ['tabs in UTF-16', Buffer.from('\uFEFFgröße\tloss\r\na\t0,5\r\nb\t1,5\r\n', 'utf16le')],
  ['Windows-1252', Buffer.from('größe;loss\ra;0,5\rb;1,5\r', 'latin1')],
  ['a declared delimiter', 'sep=|\ngröße|loss\na|0,5\nb|1,5\n'],
  ['spaces and a last empty column', 'größe, loss,\na, "0,5",\n  \nb, "1,5",\n'],
  ['a title', 'Results, 2027\n\ngröße;loss\na;0,5\nb;1,5\n'],
  ['a padded title', 'Results;\n;\ngröße;loss\na;0,5\nb;1,5\n'],
  ['a comment', '# made by fit, version 2, today\ngröße,loss\na,"0,5"\nb,"1,5"\n'],
])('a table saved with %s', (_how, content) => {
  expect(preview('RESULTS.CSV', content).table).toMatchObject(TABLE)
})

test('one column stays one, an unnamed first column is no title, and no ragged row loses a cell', () => {
  expect(preview('a.csv', 'note\nfine\nwell, yes\nok\n').table.rows).toEqual([['fine'], ['well, yes'], ['ok']])
  expect(preview('a.csv', ',x\n0,1\n').table.header).toEqual(['', 'x'])
  expect(preview('a.csv', 'a,b\n1,2\n3\n4,5,6\n').table.rows).toEqual([
    ['1', '2', ''],
    ['3', '', ''],
    ['4', '5', '6'],
  ])
})

test('a cut leaves no half row or character', () => {
  const { table, isCut } = preview('a.csv', Buffer.from('é,b\n1,2\n3,é').subarray(0, -1), true)
  expect([table.header, table.rows, isCut]).toEqual([['é', 'b'], [['1', '2']], true])
})

test('the content decides, and not the name', () => {
  expect(preview('plot.png', '<html><script>alert(1)</script>')).toMatchObject({
    pictureType: null,
    text: expect.any(String),
  })
  expect(preview('notes.txt', Buffer.from('\x89PNG\r\n\x1a\n', 'latin1'))).toMatchObject({
    pictureType: 'image/png',
    text: null,
  })
  expect(preview('a', '<?xml version="1.0"?>\n<!-- a > b -->\n<svg xmlns="">').pictureType).toBe('image/svg+xml')
  expect(preview('a.csv', 'PK\x03\x04\0\0')).toMatchObject({ text: null, table: null, pictureType: null })
})

test('any text gives a table with even rows, or none', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a,;\t"\n\r#') }), fc.boolean(), (text, isCut) => {
      const { table } = preview('a.csv', text, isCut)
      expect(table?.rows.filter((row) => row.length !== table.header.length) ?? []).toEqual([])
    }),
    { seed: 1 },
  )
})
