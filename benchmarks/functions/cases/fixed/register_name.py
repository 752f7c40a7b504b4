BUS_BASE = 0x4000_0000
BLOCK_SIZE = 0x400
UART_BLOCK = 78
UART_REGISTERS = ("status", "data", "baud", "control1", "control2", "control3")


def register_name(address: int) -> str:
    """What a debugger prints for a memory address."""
    block, offset = divmod(address - BUS_BASE, BLOCK_SIZE)
    if block == UART_BLOCK and offset // 4 < len(UART_REGISTERS):
        return "uart." + UART_REGISTERS[offset // 4]
    return f"{address:#010x}"
