// Registers flat out from a process of its own: flood.js <port> <requests per connection>
import { newNamespace } from '../test/support/records.js';
import { many, registration, sendAll } from './requests.js';

const [port, perConnection] = process.argv.slice(2).map(Number);
const worlds = many(10, () => newNamespace());
const packets = many(20_000, (i) => registration(worlds[i % 10]));
console.log('flooding');
await sendAll({ port }, packets, { perConnection });
