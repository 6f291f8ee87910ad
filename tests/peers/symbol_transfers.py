"""Prints transfers that Symbol's own SDK has made: a line of frames, then what the SDK says."""

import json
import random

from symbolchain.CryptoTypes import PublicKey
from symbolchain.facade.SymbolFacade import SymbolFacade
from symbolchain.sc import NamespaceId
from symbolchain.symbol.Network import Address

dice = random.Random(1)
MESSAGES = [(b"", None), (b"\0caf\xc3\xa9\n", "café\n"), (b"\1secret", None), (b"\0\xff", None)]

for index in range(40):
    facade = SymbolFacade(dice.choice(["mainnet", "testnet"]))
    signer, payee = (PublicKey(dice.randbytes(32)) for _ in range(2))
    recipient = facade.network.public_key_to_address(payee)
    expected = {"signer_address": str(facade.network.public_key_to_address(signer))}
    if index % 3 == 0:
        namespace = dice.getrandbits(64)
        recipient = Address.from_namespace_id(NamespaceId(namespace), facade.network.identifier)
        expected["recipient_namespace_id"] = f"{namespace:016X}"
    mosaics = sorted((dice.getrandbits(64), dice.getrandbits(64)) for _ in range(index % 5))
    message, text = MESSAGES[index % 4]
    transfer = facade.transaction_factory.create(
        {
            "type": "transfer_transaction_v1",
            "signer_public_key": signer,
            "recipient_address": recipient,
            "mosaics": [{"mosaic_id": id_, "amount": amount} for id_, amount in mosaics],
            "message": message,
        }
    )
    digest = facade.hash_transaction(transfer).bytes
    frames = [b"a" + recipient.bytes, transfer.serialize(), digest, digest, bytes(8)]
    expected |= {
        "recipient_address": str(recipient),
        "mosaics": [{"id": f"{id_:016X}", "amount": amount} for id_, amount in mosaics],
        "message": text,
        "message_hex": message.hex().upper(),
        "body": transfer.serialize()[128:].hex().upper(),
    }
    print(json.dumps([{"hex": frame.hex()} for frame in frames]))
    print(json.dumps(expected))
