//! Which addresses belong to the public internet, after IANA's special-purpose address registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Each block as its first address and the length of its prefix.
const NOT_PUBLIC_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure serves each machine its own settings here, outside any special block.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let holds = |&(first, prefix): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(first)).leading_zeros() >= prefix
    };
    !NOT_PUBLIC_V4.iter().any(holds)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(carried(high, low))
        }
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(addresses: &str, expected: bool) {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }

    #[test]
    fn private_addresses_are_known_in_every_form() {
        check(
            "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.2 169.254.0.1 172.16.0.0
             172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255
             :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::
             2001::1 2001:db8::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1",
            false,
        );
    }

    #[test]
    fn their_neighbours_are_public() {
        check(
            "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 169.255.0.0 172.15.255.255
             172.32.0.0 192.169.0.0 223.255.255.255
             ::ffff:11.0.0.0 64:ff9b::11.0.0.0 2002:b00:1:: 2001:200::1 2600::1",
            true,
        );
    }
}
