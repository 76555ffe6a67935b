<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>heap_write_past_end</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 1</what>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>15</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 63 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>12</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 2</what>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>17</line></frame>
    </stack>
    <auxwhat>Address 0x? is 62 bytes inside a block of size 63 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>12</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 4</what>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>19</line></frame>
    </stack>
    <auxwhat>Address 0x? is 60 bytes inside a block of size 63 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>12</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>21</line></frame>
    </stack>
    <auxwhat>Address 0x? is 56 bytes inside a block of size 63 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>12</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x4</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>23</line></frame>
    </stack>
    <auxwhat>Address 0x? is 56 bytes inside a block of size 63 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>12</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x5</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>25</line></frame>
    </stack>
    <auxwhat>Address 0x? is 56 bytes inside a block of size 63 alloc'd</auxwhat>
    <stack>
      <frame><obj>heap_write_past_end</obj><fn>main</fn><file>heap_write_past_end.c</file><line>12</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x5</unique></pair>
    <pair><count>1</count><unique>0x4</unique></pair>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
