/** What takes the simulator too long for the quick tests. */
import { expect, test } from 'vitest'
import { MAX_JOBS } from '../../testnet/traces/swf.ts'
import { peerbatch } from '../support/testnet.ts'
import { saveLog } from '../testnet/traces/logs.ts'

test('every promise holds in 80 further seeds', async () => {
  expect(await peerbatch(['simulate', 'faults', '--seeds', '21-100'])).toMatchObject({ code: 0 })
})

test('a log with too many jobs is refused', async () => {
  const log = saveLog('1 0 0 1 1\n'.repeat(MAX_JOBS + 1))
  expect(await peerbatch(['simulate', 'trace', log, '--sites', '8', '--scenario', 'ind'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`:${MAX_JOBS + 1}: the log has more than`),
  })
})
