/**
 * All that the node uses of libp2p at run time; types come straight from its packages.
 * libp2p is some six hundred small files, and loading them takes most of a second. So the build replaces
 * this one module with a bundle, and nothing else imports those packages, which would load a second copy.
 */
import './polyfill.ts'

export { noise } from '@chainsafe/libp2p-noise'
export { yamux } from '@chainsafe/libp2p-yamux'
export { generateKeyPair, privateKeyFromProtobuf, privateKeyToProtobuf } from '@libp2p/crypto/keys'
export { identify } from '@libp2p/identify'
export { transportSymbol } from '@libp2p/interface'
export { kadDHT, passthroughMapper } from '@libp2p/kad-dht'
export { peerIdFromPrivateKey, peerIdFromString } from '@libp2p/peer-id'
export { ping } from '@libp2p/ping'
export { tcp } from '@libp2p/tcp'
export { AbstractMultiaddrConnection, lpStream, messageStreamToDuplex } from '@libp2p/utils'
export { multiaddr } from '@multiformats/multiaddr'
export { decode, encode } from 'it-length-prefixed'
export { createLibp2p } from 'libp2p'
export { CID } from 'multiformats/cid'
export { code as RAW } from 'multiformats/codecs/raw'
export { create as createDigest } from 'multiformats/hashes/digest'
export { sha256 } from 'multiformats/hashes/sha2'
export { Uint8ArrayList } from 'uint8arraylist'
