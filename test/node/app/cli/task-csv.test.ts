import { expect, test } from 'vitest'
import { csvOf } from '../../../../node/app/cli/results/task-csv.ts'

const csvLine = (cells) => csvOf([cells])

test('text stays text in CSV, also for a spreadsheet, and numbers stay numbers', () => {
  expect(csvLine(['-1', '-1.5e-3', '+.5', -2, null, '007'])).toBe('-1,-1.5e-3,+.5,-2,,007\n')
  expect(csvLine(['=1+1', '-1+A1', '@x', ' =x', '--fast'])).toBe("'=1+1,'-1+A1,'@x,' =x,'--fast\n")
  expect(csvLine(['a,b', 'say "hi"', 'two\nlines', 'x;y'])).toBe('"a,b","say ""hi""","two\nlines","x;y"\n')
})
