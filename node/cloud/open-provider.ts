/** Picks a site's provider. Its SDK is large, so it is loaded only here. */
import { ActionError, errorMessage } from '../base/errors.ts'
import type { Provider, ProviderOptions } from './provider.ts'

export async function openProvider(options: ProviderOptions): Promise<Provider> {
  const { Ec2Provider } = await import('./ec2/ec2-provider.ts').catch((cause: unknown) => {
    throw new ActionError(`cannot load the AWS SDK (${errorMessage(cause)}): install peerbatch again`, { cause })
  })
  return new Ec2Provider(options)
}
