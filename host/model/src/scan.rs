//! Finds a byte in short text. Parsers search many times in each row, and a call to `memchr` costs more than the search.

/// How many bytes are compared at once.
pub const BLOCK: usize = 32;

/// A mask whose bit `n` is set if `block[n]` is `byte`.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
pub fn positions_of(byte: u8, block: &[u8; BLOCK]) -> u32 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};
    let in_half = |half: &[u8; 16]| {
        // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes of `half` at any alignment.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(half.as_ptr().cast()), _mm_set1_epi8(byte as i8))) }
    };
    let (halves, _) = block.as_chunks();
    in_half(&halves[0]) as u32 | (in_half(&halves[1]) as u32) << 16
}

#[cfg(not(target_arch = "x86_64"))]
pub use portable_positions_of as positions_of;

/// A mask whose bit `n` is set if `block[n]` is `byte`.
#[inline(always)]
#[cfg(any(test, not(target_arch = "x86_64")))]
pub fn portable_positions_of(byte: u8, block: &[u8; BLOCK]) -> u32 {
    let matches = block.map(|found| u8::from(found == byte));
    // The multiplication gathers the lowest bit of each of eight bytes in the highest byte.
    let gather = |word: &[u8; 8]| (u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32;
    matches.as_chunks().0.iter().rev().fold(0, |mask, word| mask << 8 | gather(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_position_has_its_own_bit() {
        for (first, second) in (0..BLOCK).flat_map(|first| (0..BLOCK).map(move |second| (first, second))) {
            let mut block = [0xa7; BLOCK];
            (block[first], block[second]) = (0x27, 0x27);
            assert_eq!(positions_of(0x27, &block), 1 << first | 1 << second);
            assert_eq!(portable_positions_of(0x27, &block), 1 << first | 1 << second);
        }
    }
}
