"""Write workbooks for the reader tests."""

import xlsxwriter


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        for name, grid in sheets.items():
            worksheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(grid):
                worksheet.write_row(row_index, 0, row)
    return path
