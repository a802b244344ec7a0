/// Counts the decimal digits of a number.
///
/// ```
/// assert_eq!(digits::count(7), 1);
/// ```
pub fn count(number: u64) -> usize {
    itoa::Buffer::new().format(number).len()
}

#[test]
fn counts_digits() {
    assert_eq!(count(1234), 4);
}
