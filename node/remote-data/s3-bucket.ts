/** One S3 bucket, with this account's credentials, region and endpoint. The SDK is large, so import this only when it is needed. */
import { GetObjectCommand, paginateListObjectsV2, S3, S3ServiceException } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import { isEncryptedOrLocal } from '../../protocols/addresses.ts'
import { ActionError, errorCode, errorMessage, InputError } from '../base/errors.ts'
import { causeOfRefusal, isPassing } from './source-errors.ts'

/** An address is signed just before its download, and must last for as long as that may have to resume. */
const SIGNED_SECONDS = 24 * 3600
const DEFAULT_REGION = 'us-east-1'

export interface ListedObject {
  key: string
  sizeBytes?: number
  etag?: string
}

export class S3Bucket {
  readonly name: string
  readonly client: S3
  #server: Promise<string> | undefined

  private constructor(name: string, client: S3) {
    this.name = name
    this.client = client
  }

  /** A signature holds only in the bucket's own region, which S3 tells even to those whom it refuses. */
  static async open(name: string): Promise<S3Bucket> {
    const region = await clientIn(undefined)
      .config.region()
      .catch(() => DEFAULT_REGION)
    const found = await clientIn(region)
      .headBucket({ Bucket: name })
      .then(
        ({ BucketRegion }) => BucketRegion,
        (error: unknown) => {
          if (error instanceof S3ServiceException) return error.$response?.headers['x-amz-bucket-region']
          throw explainS3Error(error, `cannot use s3://${name}`)
        },
      )
    return new S3Bucket(name, clientIn(found || region))
  }

  async presign(key: string): Promise<URL> {
    const command = new GetObjectCommand({ Bucket: this.name, Key: key })
    const signed = await getSignedUrl(this.client, command, { expiresIn: SIGNED_SECONDS }).catch((error: unknown) => {
      throw explainS3Error(error, `cannot read s3://${this.name}/${key}`)
    })
    return new URL(signed)
  }

  /** Where the SDK's settings lead. */
  server(): Promise<string> {
    this.#server ??= this.presign('any').then(({ origin }) => origin)
    return this.#server
  }

  async *list(prefix: string): AsyncGenerator<ListedObject> {
    try {
      for await (const page of paginateListObjectsV2({ client: this.client }, { Bucket: this.name, Prefix: prefix })) {
        for (const { Key = '', Size, ETag } of page.Contents ?? []) yield { key: Key, sizeBytes: Size, etag: ETag }
      }
    } catch (error) {
      throw explainS3Error(error, `cannot list s3://${this.name}/${prefix}`)
    }
  }
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined
}

/** `action` says what failed, as in "cannot list s3://data/". */
export function explainS3Error(error: unknown, action: string): Error {
  const status = statusOf(error)
  if (error instanceof Error && status) {
    const message = `${action}: ${causeOfRefusal(status, error.name.replace(/^Unknown.*/, ''), error.message)}`
    return isPassing(status) ? new ActionError(message) : new InputError(message)
  }
  if (error instanceof InputError) return new InputError(`${action}: ${error.message}`)
  if (error instanceof Error && /^(Credentials|Token)ProviderError$/.test(error.name)) {
    const fix =
      'set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. A public object has an https:// address'
    return new InputError(`${action}: there are no valid AWS credentials (${error.message}): ${fix}`)
  }
  const why = errorCode(error) ?? errorMessage(error)
  return new ActionError(`${action}: S3 cannot be reached (${why}): check the network, and AWS_ENDPOINT_URL`)
}

function clientIn(region: string | undefined): S3 {
  // The SDK is pinned, so its notice that later releases need a newer Node is nothing that a user could act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
  const client = new S3({
    region,
    // These three are what AWS and the servers that institutes run have in common.
    forcePathStyle: true,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    maxAttempts: 6,
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
  })
  client.middlewareStack.add(
    (next) => (call) => {
      const endpoint = call.request as Pick<URL, 'protocol' | 'hostname'>
      if (isEncryptedOrLocal(endpoint)) return next(call)
      throw new InputError(
        `plain HTTP is for loopback, and not for ${endpoint.hostname}: use https:// in AWS_ENDPOINT_URL`,
      )
    },
    { step: 'build' },
  )
  return client
}
