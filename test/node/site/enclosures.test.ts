import { expect, test } from 'vitest'
import { Enclosures } from '../../../node/site/enclosures.ts'
import { ENCLOSED, Enclosure } from '../../../protocols/files.ts'
import { newStore, store } from '../files/stores.ts'

async function setUp(sizes: number[], mayRead = (_peer, _job, _sha256) => true) {
  const { blobs, dir } = await newStore()
  const files = await Promise.all(sizes.map((size) => store(blobs, size)))
  const enclosures = new Enclosures({ blobsFolder: dir, mayRead })
  const enclosed = (to: string, inputs = files) => {
    const assign = { type: 'assign', job: 'job-1', template: { inputs: inputs.map(({ blob }) => blob) }, tasks: [] }
    const enclosure = enclosures.choose(to, [assign])
    return enclosure && Enclosure.parse(enclosure).files.map((file) => Buffer.from(file, 'base64').length)
  }
  return { files, enclosed }
}

test('small files go with an assignment, once to each site that may read them', async () => {
  const { enclosed } = await setUp([10, ENCLOSED.bytes / 2, ENCLOSED.bytes + 1], (peer) => peer !== 'other')
  expect(enclosed('host')).toEqual([10, ENCLOSED.bytes / 2])
  expect(enclosed('host')).toBeUndefined()
  expect(enclosed('other')).toBeUndefined()
})

test('many small files are left to be fetched, so that messages do not wait behind them', async () => {
  const { files, enclosed } = await setUp(Array(4).fill(ENCLOSED.bytes))
  expect(enclosed('host')).toBeUndefined()
  expect(files.slice(0, 3).map((file) => enclosed('host', [file])?.length)).toEqual([1, 1, undefined])
})
