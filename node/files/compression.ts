/** Compresses chunks for a slow link, off the node's thread. Brotli at this quality is both faster and tighter than deflate. */
import { promisify } from 'node:util'
import { brotliCompress, brotliDecompress, constants, deflateRawSync } from 'node:zlib'
import { MismatchError } from './storage-errors.ts'

const QUALITY = 2
/** Less than a packet gains nothing. */
const LEAST_BYTES = 1024
const SAMPLE = { count: 4, bytes: 1024 }
/** What shrinks to more than this part of its size is sent as it is. */
const WORTHWHILE = 0.9

/** Undefined if it is not worth it, which for data that is compressed already takes only a small sample to see. */
export async function compress(chunk: Buffer): Promise<Buffer | undefined> {
  if (chunk.length < LEAST_BYTES) return undefined
  const sample = sampleOf(chunk)
  if (deflateRawSync(sample, { level: 1 }).length > WORTHWHILE * sample.length) return undefined
  const params = { [constants.BROTLI_PARAM_QUALITY]: QUALITY, [constants.BROTLI_PARAM_SIZE_HINT]: chunk.length }
  const compressed = await promisify(brotliCompress)(chunk, { params, chunkSize: chunk.length })
  return compressed.length > WORTHWHILE * chunk.length ? undefined : compressed
}

/** Throws MismatchError for what is not Brotli, or would grow past `bytes`. */
export async function decompress(pieces: Uint8Array[], bytes: number): Promise<Buffer> {
  const options = { maxOutputLength: bytes, chunkSize: Math.max(bytes, constants.Z_MIN_CHUNK) }
  try {
    return await promisify(brotliDecompress)(Buffer.concat(pieces), options)
  } catch (cause) {
    throw new MismatchError('a chunk cannot be decompressed', { cause })
  }
}

function sampleOf(chunk: Buffer): Buffer {
  const apart = Math.floor(chunk.length / SAMPLE.count)
  if (apart <= SAMPLE.bytes) return chunk
  return Buffer.concat(
    Array.from({ length: SAMPLE.count }, (_, n) => chunk.subarray(n * apart, n * apart + SAMPLE.bytes)),
  )
}
