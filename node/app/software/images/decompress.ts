/** Reads a file that is plain, or compressed by gzip or zstd. Its first bytes say which, as archives give no media type. */
import { createReadStream, readSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { pipeline } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import { createGunzip } from 'node:zlib'

const CHUNK_BYTES = 1024 * 1024
const GZIP_MAGIC = 0x8b1f
const ZSTD_MAGIC = 0xfd2fb528
/** A zstd file may open with a frame that decoders skip. Its magic number ends in any four bits. */
const ZSTD_SKIPPABLE_MAGIC = 0x184d2a5
/** The decoder does not report damage: it yields nothing, for ever. Sound data does that only once for each chunk or frame. */
const MAX_EMPTY_CHUNKS = 10_000

export async function readPart(path: string, position: number, length: number): Promise<Buffer> {
  const file = await open(path)
  try {
    return (await file.read(Buffer.alloc(length), 0, length, position)).buffer
  } finally {
    await file.close()
  }
}

/** `onRead` is told the bytes that are taken from the file. */
export async function* decompressed(path: string, onRead: (bytes: number) => void): AsyncGenerator<Uint8Array> {
  const magic = (await readPart(path, 0, 4)).readUInt32LE()
  if (magic === ZSTD_MAGIC || magic >>> 4 === ZSTD_SKIPPABLE_MAGIC) return yield* unzstd(path, onRead)
  async function* read(): AsyncGenerator<Buffer> {
    for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
      onRead(chunk.length)
      yield chunk
    }
  }
  if ((magic & 0xffff) !== GZIP_MAGIC) return yield* read()
  // A failure also destroys the last stream, and so reaches its reader.
  yield* pipeline(read(), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
}

/** Node 20's zlib has no zstd. */
async function* unzstd(path: string, onRead: (bytes: number) => void): AsyncGenerator<Uint8Array> {
  const { ZSTDDecoder } = await import('zstddec/stream')
  const decoder = new ZSTDDecoder()
  await decoder.init()
  const file = await open(path)
  function* read(): Generator<Uint8Array> {
    const buffer = Buffer.alloc(CHUNK_BYTES)
    for (let length = readSync(file.fd, buffer); length > 0; length = readSync(file.fd, buffer)) {
      onRead(length)
      yield buffer.subarray(0, length)
    }
  }
  try {
    let emptyChunks = 0
    for (const chunk of decoder.decodeStreaming(read())) {
      emptyChunks = chunk.length === 0 ? emptyChunks + 1 : 0
      if (emptyChunks > MAX_EMPTY_CHUNKS) throw new Error('invalid zstd data')
      if (chunk.length === 0) continue
      yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length)
      // Downloads and Ctrl-C get their turn.
      await setImmediate()
    }
  } finally {
    await file.close()
  }
}
